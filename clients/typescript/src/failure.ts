import type { Schema } from "./schemas.ts";

export interface FailureOptions extends ErrorOptions {
  /** Whether another attempt may succeed. By default only if `retry_after_ms` is given. */
  retryable?: boolean | undefined;
  /** The wait before the next attempt, in place of the call's back-off. */
  retry_after_ms?: number | undefined;
  /** Any JSON. */
  details?: unknown;
}

/** As a type, `Failure` is a failure as the API gives it, such as a run's `error`. */
export interface Failure extends Schema<"Failure"> {}

/** A task throws one to choose its failure's code, and whether the call is tried again. */
export const Failure = class Failure extends Error {
  override readonly name = "Failure";
  readonly code: string;
  readonly retryable: boolean;
  readonly retry_after_ms: number | undefined;
  readonly details: unknown;

  constructor(code: string, message: string, options: FailureOptions = {}) {
    super(message, options);
    // Left unread, it would make the failure final.
    if ("retryAfter" in options) throw new TypeError("a worker's `Failure` takes `retry_after_ms`, not `retryAfter`");
    this.code = code;
    this.retryable = options.retryable ?? options.retry_after_ms !== undefined;
    this.retry_after_ms = options.retry_after_ms;
    this.details = options.details;
  }
};
