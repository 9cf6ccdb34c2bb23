/** In handler code a timer is a durable sleep. In a body it is real, and ends with its wave. */

import * as host from "stepwell:task/operations@1.0.0";
import { millis } from "./duration.ts";
import { abandon, begin, crash } from "./operations.ts";
import { engine, type Wave, wave } from "./wave.ts";

type Callback = (...values: unknown[]) => void;

/** The engine takes a longer delay for none. */
const LONGEST_REAL_MS = 2 ** 31 - 1;

const cancellers = new Map<number, () => void>();
// Counted apart, odd and even, so that a body does not shift the numbers that handler code sees.
const lastIds = { handler: -1, body: 0 };

function start(repeats: boolean, callback: Callback, delay: unknown, values: unknown[]): number {
  const [owner, duration] = [wave, millis(Number(delay) || 0)];
  const side = owner ? "body" : "handler";
  lastIds[side] += 2;
  const id = lastIds[side];
  const arm = (): void => {
    cancellers.set(id, owner ? real(owner, id, duration, fire) : durable(duration, fire));
  };
  const fire = (): void => {
    cancellers.delete(id);
    if (repeats) arm();
    callback(...values);
  };
  if (!owner?.isOver) arm();
  return id;
}

function durable(duration: number, fire: () => void): () => void {
  const finish = (outcome: host.Outcome): void => {
    // A cancel fails the sleep, and a timer has nobody to tell.
    if (outcome.tag === "failed") return;
    try {
      fire();
    } catch (error) {
      crash(error);
    }
  };
  const number = begin(() => host.sleep("timer", duration), { finish });
  return () => abandon(number);
}

function real(owner: Wave, id: number, duration: number, fire: () => void): () => void {
  const cleanUp = (): void => clear(id);
  const ring = (): void => {
    owner.cleanUps.delete(cleanUp);
    try {
      fire();
    } catch (error) {
      owner.fail(error);
    }
  };
  const timer = engine.setTimeout(ring, Math.min(duration, LONGEST_REAL_MS));
  owner.cleanUps.add(cleanUp);
  return () => {
    owner.cleanUps.delete(cleanUp);
    engine.clearTimeout(timer);
  };
}

function clear(id: number): void {
  cancellers.get(id)?.();
  cancellers.delete(id);
}

export function installTimers(): void {
  Object.assign(globalThis, {
    setTimeout: (callback: Callback, delay?: number, ...values: unknown[]) => start(false, callback, delay, values),
    setInterval: (callback: Callback, delay?: number, ...values: unknown[]) => start(true, callback, delay, values),
    clearTimeout: clear,
    clearInterval: clear,
  });
  AbortSignal.timeout = (delay) => {
    const controller = new AbortController();
    setTimeout(() => controller.abort(new DOMException("The operation timed out.", "TimeoutError")), delay);
    return controller.signal;
  };
}
