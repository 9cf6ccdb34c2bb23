/** Reads the status and the code out of the errors that HTTP clients and vendors' SDKs throw. */

import { Failure } from "./failure.ts";
import { delayOf, isRetryable } from "./fetch.ts";

type Headers = Record<string, unknown>;
type Reply = { status?: unknown; statusCode?: unknown; headers?: Headers };
/** The body of a reply, in the form that OpenAI's and Anthropic's APIs share. */
type Body = { type?: unknown; error?: { code?: unknown; type?: unknown } };

/** The properties that the well-known clients use. Any of them may be missing, or hold something else. */
interface VendorError extends Reply {
  name?: unknown;
  message?: unknown;
  stack?: unknown;
  code?: unknown;
  cause?: unknown;
  /** axios, got and Octokit */
  response?: Reply;
  /** The AWS SDK */
  $metadata?: { httpStatusCode?: unknown };
  $response?: Reply;
  $retryable?: unknown;
  /** Anthropic's SDK */
  error?: Body;
  /** The AI SDK, whose own retries end in an error that holds the last one */
  data?: Body;
  responseHeaders?: Headers;
  isRetryable?: unknown;
  lastError?: unknown;
}

/** The codes of docs/errors.md. The host and handlers act on these, so a vendor's code must not pass for one. */
const OWN_CODES = new Set(
  `abandoned acted-after-failure at-most-once blob-not-found bug busy cancelled changed child-cancelled command-failed
  component-not-found cpu-limit crash-loop damaged deadlock diverged error exhausted expired forbidden handler-not-found
  hook-closed hook-not-found http-denied http-failed idempotency-conflict in-body interrupted invalid-component
  invalid-input invalid-json invalid-name invalid-option invalid-payload invalid-range invalid-reply invalid-request
  key-busy link-not-found mailbox-full memory-limit method-not-allowed misconfigured needs-force not-answered not-found
  not-paused not-polled nothing-pending overloaded queue-denied quota-exceeded relay-in-use relay-not-found
  resource-limit run-conflict run-ended run-limit run-not-ended run-not-failed run-not-found schedule-not-found
  secret-denied secret-not-found task-closed task-not-found throttle-not-found timeout token-conflict token-not-found
  too-deep too-large too-many-pending too-new too-slow trap unauthorized unavailable unreachable version-not-found
  version-unfit wait-closed wait-elapsed webhook-failed webhook-timeout`.split(/\s+/),
);

/** Codes that are no vendor's: a client's own words for "the status was bad", and a bare status. */
const EMPTY_CODE = /^(ERR_.*|slack_webapi_.*|Unknown(Error)?|Error|(http-)?\d{3})$/;

/** With one of these codes the connection broke, and the status of a reply that had begun says nothing. */
const NETWORK_CODE =
  /^(E(CONN[A-Z]+|TIMEDOUT|PIPE|NOTFOUND|AI_AGAIN|[A-Z]+UNREACH)|ERR_(NETWORK|READING_RESPONSE_STREAM|STREAM_\w+)|UND_ERR_\w+)$/;

/** Returns the failure for an error that carries the status of a bad reply, itself or in one of its causes. */
export function vendorFailure(thrown: unknown): Failure | undefined {
  try {
    return search(thrown);
  } catch {
    // One of its getters has thrown, so the error is reported as any other is.
    return undefined;
  }
}

function search(thrown: unknown): Failure | undefined {
  const chain = new Set([thrown]);
  const messages: string[] = [];
  for (const link of chain) {
    if (typeof link !== "object" || link === null) continue;
    const error: VendorError = link;
    const { message } = error;
    if (typeof message === "string" && !messages.join().includes(message)) messages.push(message);
    if (typeof error.code === "string" && NETWORK_CODE.test(error.code)) return undefined;
    const status = statusOf(error);
    if (status) return failureOf(error, status, messages.join(": ") || `the server answered ${status}`);
    chain.add(error.lastError ?? error.cause);
  }
  return undefined;
}

function failureOf(error: VendorError, status: number, message: string): Failure {
  const code = codeOf(error);
  const isUsable = code !== undefined && /^[\w.:/-]{1,100}$/.test(code) && !OWN_CODES.has(code);
  const retryable = isRetryable(status) || asksForRetry(error);
  const retryAfter = retryable ? delayOf(headerOf(error, "retry-after")) : undefined;
  const details = { status, code };
  const failure = new Failure(isUsable ? code : `http-${status}`, message, { retryable, retryAfter, details });
  return Object.assign(failure, { stack: typeof error.stack === "string" ? error.stack : undefined });
}

function statusOf({ status, statusCode, response, $metadata }: VendorError): number | undefined {
  const isBad = (value: unknown): value is number => Number.isInteger(value) && /^[345]\d\d$/.test(String(value));
  return [status, statusCode, response?.status, response?.statusCode, $metadata?.httpStatusCode].find(isBad);
}

function codeOf(error: VendorError): string | undefined {
  const body = error.error ?? error.data;
  // The AWS SDK names each error after its code, and so do clients whose errors are plain objects.
  const isNamedForCode = error.$metadata !== undefined || !(error instanceof Error);
  return [error.code, body?.error?.code, body?.type === "error" && body.error?.type, isNamedForCode && error.name]
    .filter((code) => typeof code === "string" || typeof code === "number")
    .map(String)
    .find((code) => code !== "" && !EMPTY_CODE.test(code));
}

function asksForRetry(error: VendorError): boolean {
  const inHeaders = ["x-should-retry", "stripe-should-retry"].some((name) => headerOf(error, name) === "true");
  // Stripe answers this while an earlier attempt of the same step is still being processed.
  return (
    inHeaders || error.isRetryable === true || Boolean(error.$retryable) || error.code === "idempotency_key_in_use"
  );
}

function headerOf(error: VendorError, name: string): string {
  const headers = error.headers ?? error.responseHeaders ?? (error.response ?? error.$response)?.headers;
  return String((typeof headers?.get === "function" ? headers.get(name) : headers?.[name]) ?? "");
}
