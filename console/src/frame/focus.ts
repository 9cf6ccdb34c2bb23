/** When the focused element leaves the page, the focus goes to what was around it, so the keyboard keeps its place. */
export function keepFocus(): void {
  let around: HTMLElement[] = [];
  document.addEventListener("focusin", (event) => {
    around = event.composedPath().filter((target) => target instanceof HTMLElement);
  });
  new MutationObserver(() => {
    if (around[0]?.isConnected !== false || document.activeElement !== document.body) return;
    const region = around.find((element) => element.isConnected && element.matches("section, dialog"));
    const next = region ?? document.querySelector("main");
    next?.setAttribute("tabindex", "-1");
    next?.focus({ preventScroll: true });
  }).observe(document.body, { childList: true, subtree: true });
}
