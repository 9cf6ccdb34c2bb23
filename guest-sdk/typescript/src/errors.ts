/** Carries failures to and from the host. */

import type { Failure as HostFailure } from "stepwell:task/operations@1.0.0";
import { optionalMillis } from "./duration.ts";
import { Failure } from "./failure.ts";
import { decode, encode } from "./json.ts";
import { originalStack } from "./stack.ts";
import { vendorFailure } from "./vendor.ts";

interface Extra {
  details?: unknown;
  stack?: string;
  retry_after_ms?: number;
}

const MISSING: Record<string, string> = {
  Temporal: "Handlers do not have it; use Date and Intl, or a package such as luxon",
  WebAssembly: "A handler cannot run WebAssembly modules of its own; use a package that is written in JavaScript",
};

/** An attempt has ended by the time that its signal fires. So a body that fails with one of these has another's. */
const signalReasons = new WeakSet<Failure>();

export function fromHost({ code, message, retryable, extra }: HostFailure): Failure {
  const { details, stack, retry_after_ms: retryAfter } = extra === undefined ? ({} as Extra) : decode<Extra>(extra);
  return Object.assign(new Failure(code, message, { retryable, retryAfter, details }), stack && { stack });
}

/** Makes the reason that an ended attempt's signal gives. */
export function signalReason(failure: HostFailure): Failure {
  const reason = fromHost(failure);
  signalReasons.add(reason);
  return reason;
}

/** Calls the host, and throws its refusal as a `Failure`. */
export function ask<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const { payload } = error as { payload?: HostFailure };
    throw payload ? fromHost(payload) : error;
  }
}

/** A client library wraps the failure of a request in an error of its own. */
export function fromBody(error: unknown, edition: number): HostFailure {
  const failure =
    chain(error, edition > 1).find((cause) => cause instanceof Failure) ??
    (edition === 1 ? undefined : vendorFailure(error));
  if (!failure) return unexpected("error", true, error);
  if (!signalReasons.has(failure)) return deliberate(failure);
  const message = `the body shared work with another attempt, which ended with ${failure.code}: ${failure.message}`;
  return { code: "interrupted", message, retryable: true };
}

export function fromHandler(error: unknown): HostFailure {
  return error instanceof Failure ? deliberate(error) : unexpected("bug", false, error);
}

function deliberate(failure: Failure): HostFailure {
  const [code, message, retryable] = [String(failure.code), failure.message, Boolean(failure.retryable)];
  const stack = originalStack(failure.stack);
  try {
    const extra = { details: failure.details, stack, retry_after_ms: optionalMillis(failure.retryAfter) };
    return { code, message, retryable, extra: encode("the failure's details", extra) };
  } catch (error) {
    return { code, message, retryable, extra: JSON.stringify({ details: (error as Error).message, stack }) };
  }
}

function unexpected(code: string, retryable: boolean, error: unknown): HostFailure {
  const stack = error instanceof Error ? originalStack(error.stack) : undefined;
  return { code, message: describeWithCauses(error), retryable, extra: JSON.stringify({ stack }) };
}

export function describeWithPlace(error: unknown): string {
  return `${describeWithCauses(error)}\n${originalStack((error as Error | null)?.stack) ?? ""}`;
}

function describeWithCauses(error: unknown): string {
  return chain(error, true).map(describe).join(": ");
}

function describe(error: unknown): string {
  if (!(error instanceof Error)) {
    try {
      return typeof error === "object" ? encode("what was thrown", error) : String(error);
    } catch (failure) {
      return (failure as Error).message;
    }
  }
  const missing = error instanceof ReferenceError && MISSING[error.message.replace(" is not defined", "")];
  return `${error.name}: ${error.message}${missing ? `. ${missing}` : ""}`;
}

/** An error and its causes, which may go round in a circle. Stripe's SDK, for one, has its cause under another name. */
function chain(error: unknown, searchesProperties: boolean): unknown[] {
  const causes = new Set([error]);
  for (const cause of causes) {
    if (!(cause instanceof Error)) continue;
    if (cause.cause !== undefined) causes.add(cause.cause);
    if (!searchesProperties) continue;
    for (const { value } of Object.values(Object.getOwnPropertyDescriptors(cause))) {
      if (value instanceof Failure) causes.add(value);
    }
  }
  return [...causes];
}
