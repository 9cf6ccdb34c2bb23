/** The timers and requests of bodies, so that they end with their attempt, and those that outlive it cannot pile up. */

import { isOpen } from "stepwell:engine/http";
import { isWatched } from "./loop.ts";

/** Each kind's `end` must also release it from its holdings. */
export interface HeldTimer {
  readonly due: number;
  end(): void;
}

export interface HeldRequest {
  readonly number: number;
  end(): void;
}

/** Half of the host's limit, at which it closes the oldest reply even if a body is reading that. */
const MOST_LEFTOVER_REQUESTS = 64;
/** Most of these are timeouts that nobody has cleared, which take about 2 KiB each. */
const MOST_LEFTOVER_TIMERS = 2048;
/** How often the holdings forget those requests that were closed because nothing referred to their replies. */
const PRUNE_EVERY_REQUESTS = 512;

const leftoverTimers = new Set<HeldTimer>();
const leftoverRequests = new Set<HeldRequest>();
let hasLeftovers = false;

export class Holdings {
  readonly #timers = new Set<HeldTimer>();
  readonly #requests = new Set<HeldRequest>();
  #requestCount = 0;
  #lingers = false;

  get hasTimers(): boolean {
    return this.#timers.size > 0;
  }

  addTimer(timer: HeldTimer): void {
    this.#timers.add(timer);
    if (this.#lingers) addLeftoverTimer(timer);
  }

  releaseTimer(timer: HeldTimer): void {
    this.#timers.delete(timer);
    if (this.#lingers) leftoverTimers.delete(timer);
  }

  addRequest(request: HeldRequest): void {
    if (++this.#requestCount % PRUNE_EVERY_REQUESTS === 0) prune(this.#requests);
    this.#requests.add(request);
    if (this.#lingers) addLeftoverRequest(request);
  }

  releaseRequest(request: HeldRequest): void {
    this.#requests.delete(request);
    if (this.#lingers) leftoverRequests.delete(request);
  }

  /** Counts what is held, now or later, among the leftovers. */
  linger(): void {
    this.#lingers = true;
    if (this.#timers.size > 0) for (const timer of this.#timers) addLeftoverTimer(timer);
    if (this.#requests.size > 0) for (const request of this.#requests) addLeftoverRequest(request);
  }

  end(): void {
    endAll(this.#timers);
    endAll(this.#requests);
  }
}

export function endLeftovers(): void {
  if (!hasLeftovers) return;
  endAll(leftoverTimers);
  endAll(leftoverRequests);
  hasLeftovers = false;
}

function endAll(all: Set<HeldTimer | HeldRequest>): void {
  if (all.size > 0) for (const held of all) held.end();
}

function prune(requests: Set<HeldRequest>): void {
  for (const request of requests) if (!isOpen(request.number)) request.end();
}

/** The timers that are due last go first, since one that a body waits for, such as a batch's, is due soon. */
function addLeftoverTimer(timer: HeldTimer): void {
  hasLeftovers = true;
  leftoverTimers.add(timer);
  if (leftoverTimers.size <= MOST_LEFTOVER_TIMERS) return;
  const byDue = [...leftoverTimers].sort((first, second) => first.due - second.due);
  for (const late of byDue.slice(MOST_LEFTOVER_TIMERS / 2)) late.end();
}

/** The oldest request that nobody waits for goes first. */
function addLeftoverRequest(request: HeldRequest): void {
  if (leftoverRequests.size >= MOST_LEFTOVER_REQUESTS) prune(leftoverRequests);
  if (leftoverRequests.size >= MOST_LEFTOVER_REQUESTS) {
    const all = [...leftoverRequests];
    (all.find(({ number }) => !isWatched(number)) ?? all[0])?.end();
  }
  hasLeftovers = true;
  leftoverRequests.add(request);
}
