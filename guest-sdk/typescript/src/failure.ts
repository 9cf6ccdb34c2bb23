import type { Duration } from "./duration.ts";

export interface FailureOptions {
  /** Whether another attempt may succeed. By default only if `retryAfter` is given. */
  retryable?: boolean | undefined;
  /** The wait before the next attempt, in place of the step's back-off. */
  retryAfter?: Duration | undefined;
  /** Any JSON. */
  details?: unknown;
}

/**
 * From a step's body it fails the step, and from the handler it fails the run. An operation that
 * fails throws one too, whatever its body threw, so that live code gets just what replay will.
 */
export class Failure extends Error {
  override readonly name = "Failure";
  readonly retryable: boolean;
  readonly retryAfter: Duration | undefined;
  readonly details: unknown;

  constructor(
    readonly code: string,
    message: string,
    { retryAfter, retryable = retryAfter !== undefined, details }: FailureOptions = {},
  ) {
    super(message);
    this.retryable = retryable;
    this.retryAfter = retryAfter;
    this.details = details;
  }
}
