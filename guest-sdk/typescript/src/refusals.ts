/**
 * An ended attempt's requests and waits fail at once. A loop that retries them would never give up the thread, so in the
 * end they are left unanswered.
 */

import type { Lifetime } from "./frame.ts";
import { currentLifetime, takesTurns } from "./sides.ts";

const MOST_REFUSALS = 1000;

let counts: WeakMap<Lifetime, number> | undefined;

/** Counts a call that is about to fail at once. If this returns false, the call must never settle. */
export function mayRefuse(): boolean {
  const lifetime = currentLifetime();
  if (!takesTurns || !lifetime?.isOver) return true;
  counts ??= new WeakMap();
  const count = (counts.get(lifetime) ?? 0) + 1;
  counts.set(lifetime, count);
  return count <= MOST_REFUSALS;
}

/** A worker loop may be refused now and then for hours, and is not spinning if attempts start in between. */
export function forgetRefusals(): void {
  counts = undefined;
}
