/** Turns a reply's status into a failure. */

import { Failure } from "./failure.ts";
import { currentLifetime } from "./sides.ts";

/** How much of a refusal's body goes into its failure. */
const EXCERPT_BYTES = 1024;

/** The key under which a `Response` that came from the network has its `Origin`. */
export const ORIGIN: unique symbol = Symbol("origin");

export interface Origin {
  authority: string;
  /** Where a redirect that was not followed leads. */
  location: string | undefined;
  /** Has the host decompress the body, if none of it has been read. */
  decompress(): void;
}

/**
 * Gives the reply if its status is 2xx, and otherwise throws the failure `http-STATUS`. That is retryable
 * for 408, 425, 429 and 5xx, after `Retry-After` if that is given.
 */
export async function ensureOk(reply: Response | Promise<Response>): Promise<Response> {
  const response = await reply;
  if (response.ok) return response;
  const { status, headers, body, [ORIGIN]: origin } = response as Response & { [ORIGIN]?: Origin };
  const answered = `${origin?.authority ?? "the server"} answered ${status}`;
  const location = origin?.location;
  if (location) {
    body?.cancel().catch(() => {});
    const setting = currentLifetime()?.edition === 1 ? "set `edition = 2` in handler.toml" : "leave `redirect` out";
    const remedy = `call that URL, or ${setting} to follow redirects`;
    throw new Failure(`http-${status}`, `${answered}, a redirect to ${location}; ${remedy}`);
  }
  origin?.decompress();
  const reader = body?.getReader();
  const first = await reader?.read().catch(() => undefined);
  // A run may have only so many requests open, and a body may go on after this failure.
  reader?.cancel().catch(() => {});
  const excerpt = new TextDecoder().decode(first?.value?.subarray(0, EXCERPT_BYTES));
  const retryable = isRetryable(status);
  const retryAfter = retryable ? delayOf(headers.get("retry-after") ?? "") : undefined;
  // A vendor's error has its status in the same place.
  const details = currentLifetime()?.edition === 1 ? undefined : { status };
  throw new Failure(`http-${status}`, `${answered}: ${excerpt}`, { retryable, retryAfter, details });
}

export function isRetryable(status: number): boolean {
  return status >= 500 || [408, 425, 429].includes(status);
}

/** Reads `Retry-After`: a date, or seconds. The standard has only whole seconds, but servers send fractions too. */
export function delayOf(header: string): number | undefined {
  // `Date.parse` takes almost anything with a digit for a date, so it gets only text that has a time of day.
  const untilDate = /\d:\d\d:\d\d/.test(header) ? Date.parse(header) - Date.now() : Number.NaN;
  const delay = /^[\d.]+$/.test(header) ? Math.round(Number(header) * 1000) : untilDate;
  return Number.isNaN(delay) ? undefined : delay;
}
