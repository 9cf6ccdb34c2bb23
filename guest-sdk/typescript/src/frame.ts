/** The async context: what a piece of code inherits from the code that scheduled it, also across `await`. */

import { asyncContext, setAsyncContext } from "stepwell:engine";
import type { Holdings } from "./holdings.ts";

/** What a body's timers and requests end with: its attempt, or in edition 1 its wave. */
export interface Lifetime {
  /** Its code can then start no timer and no request. For a successful attempt, that lasts only while none is open. */
  readonly isOver: boolean;
  readonly edition: number;
  readonly holdings: Holdings;
}

/** The attempt whose body is running. */
export interface Owner extends Lifetime {
  readonly operation: bigint;
  /** Fails the attempt, and returns false if it has ended already. */
  fail(error: unknown): boolean;
}

export interface Frame {
  /** Handler code has none. The engine's `runJobsOf` reads this property. */
  readonly owner?: Owner | undefined;
  /** The value of each `AsyncLocalStorage`. */
  readonly stores?: ReadonlyMap<object, unknown> | undefined;
}

export const ROOT: Frame = {};

export function currentFrame(): Frame {
  return (asyncContext() as Frame | undefined) ?? ROOT;
}

/** The frame holds for the rest of the current callback. */
export const enterFrame: (frame: Frame) => void = setAsyncContext;

export function runInFrame<T>(frame: Frame, code: () => T): T {
  const outer = asyncContext();
  setAsyncContext(frame);
  try {
    return code();
  } finally {
    setAsyncContext(outer);
  }
}
