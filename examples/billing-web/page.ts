/** The state that examples/billing publishes. */
export interface Subscription {
  plan: string;
  status: string;
  /** The customer's own words. */
  description: string | null;
  plans: string[];
}

/** The page's URL holds the login, so it must not be sent on as a referrer. */
export function page(subscription: Subscription | undefined, notice: string): string {
  return `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<meta name="referrer" content="no-referrer">
<title>Your subscription</title>
<style>body { font: 1rem/1.5 system-ui; max-width: 30rem; margin: 2rem auto; padding: 0 1rem } dt { font-weight: bold }</style>
<h1>Your subscription</h1>
<p role="status">${text(notice)}</p>
${subscription ? details(subscription) : "<p>You have no subscription yet.</p>"}`;
}

function details({ plan, status, description, plans }: Subscription): string {
  const others = status === "canceled" ? [] : plans.filter((other) => other !== plan);
  return `<dl>
  <dt>Plan</dt><dd>${text(plan)}</dd>
  <dt>Status</dt><dd>${text(status)}</dd>
  <dt>Description</dt><dd>${text(description ?? "")}</dd>
</dl>
<form method="post">
  <input type="hidden" name="form" value="${crypto.randomUUID()}">
  ${others.map((other) => `<button name="plan" value="${text(other)}">Change to ${text(other)}</button>`).join(" ")}
</form>`;
}

function text(value: string): string {
  return value.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
