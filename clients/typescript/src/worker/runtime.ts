/** What a worker takes from Node.js, Deno or Bun. It imports none of it, so that the package also loads in a browser. */

interface Globals {
  process?: {
    pid?: number;
    env?: Record<string, string | undefined>;
    on?(signal: string, listener: () => void): void;
    off?(signal: string, listener: () => void): void;
    getBuiltinModule?(name: "node:os"): { hostname(): string };
  };
  setImmediate?(callback: () => void): void;
}

const globals = globalThis as Globals;
const STOP_SIGNALS = ["SIGINT", "SIGTERM"];
/** A timer with a longer delay fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** An empty variable counts as one that is not set. */
export function variable(name: string): string | undefined {
  return globals.process?.env?.[name] || undefined;
}

export function processName(): string {
  const host = globals.process?.getBuiltinModule?.("node:os").hostname() ?? variable("HOSTNAME") ?? "worker";
  return `${host}:${globals.process?.pid ?? crypto.randomUUID()}`;
}

/** All the workers of a process share one listener, since Node.js warns of more than ten. */
const stopListeners = new Set<() => void>();

function tellStopListeners(): void {
  for (const listener of stopListeners) listener();
}

/** Returns a function that stops listening. */
export function onStopSignal(listener: () => void): () => void {
  if (stopListeners.size === 0) for (const signal of STOP_SIGNALS) globals.process?.on?.(signal, tellStopListeners);
  stopListeners.add(listener);
  return () => {
    stopListeners.delete(listener);
    if (stopListeners.size === 0) for (const signal of STOP_SIGNALS) globals.process?.off?.(signal, tellStopListeners);
  };
}

/** Resolves once the promise callbacks that are ready have run. A timer would add a millisecond. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => (globals.setImmediate ?? setTimeout)(resolve));
}

/** Calls back after any delay, however long. Returns a function that cancels the call. */
export function after(delayMs: number, callback: () => void): () => void {
  let timer: ReturnType<typeof setTimeout>;
  const wait = (leftMs: number): void => {
    const next = leftMs > LONGEST_TIMER_MS ? () => wait(leftMs - LONGEST_TIMER_MS) : callback;
    timer = setTimeout(next, Math.min(leftMs, LONGEST_TIMER_MS));
  };
  wait(delayMs);
  return () => clearTimeout(timer);
}
