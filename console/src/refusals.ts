/** Why a call did not work, in words for a person who has no command line in front of them. */

/** The host has said no, and has changed nothing. */
export class Refusal extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** The host's answer did not arrive. The trouble may pass by itself. */
export class Outage extends Error {}

/** These replace the API's detail. */
const WHOLE = new Map(
  Object.entries({
    unauthorized: "Your token is wrong, or has been revoked.",
    changed: "Nothing was done, because this has changed since you saw it.",
    "run-not-found": "This namespace has no run with that id. It may have been deleted, or have expired.",
    "run-conflict": "Nothing was started: another run has that id. Choose another id.",
    "wait-closed": "That wait is over: someone else has answered it, or the run has moved on.",
    "idempotency-conflict": "Your earlier try did arrive, so this different one was not sent.",
    "not-paused": "The run is not paused or blocked any more.",
    "needs-force": "A blocked run cannot clean up. Repair it first, or choose to end it at once.",
    "schedule-not-found": "The schedule has been deleted.",
  }),
);

/** A detail has a cause, a semicolon and a remedy. These replace a remedy that names flags or fields. */
const REMEDIES = new Map(
  Object.entries({
    "acted-after-failure": "To go on all the same, choose an entry in the run’s journal, and fork from it.",
    "at-most-once": "Check that it had no effect, and then allow it to run again.",
    "version-unfit": "Deploy a fix and retry on that version, or fork the run from an entry in its journal.",
    "handler-not-found": "Choose one that is listed under Handlers.",
  }),
);

export function inWords(code: string, detail: string): string {
  const remedy = REMEDIES.get(code);
  const kept = remedy && detail.includes("; ") ? detail.slice(0, detail.lastIndexOf("; ")) : detail;
  return WHOLE.get(code) ?? [sentence(kept), remedy].filter(Boolean).join(" ");
}

/** The API names a field as `ended_since`, where the page has “ended since”. */
function sentence(detail: string): string {
  const text = detail
    .replaceAll("`attempts: 1`", "only one attempt")
    .replace(/`([a-z_]+)`/g, (_, name: string) => `“${name.replaceAll("_", " ")}”`);
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.?!]$/.test(text) ? "" : "."}`;
}
