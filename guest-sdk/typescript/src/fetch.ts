/** Gives `fetch` what the engine lacks and the host has: redirects, decompression and the reasons for a failure. */

import { decodeReply, httpFailure } from "stepwell:task/context@1.0.0";
import { fromHost } from "./errors.ts";
import { Failure } from "./failure.ts";
import { wave } from "./wave.ts";

/** The most that is read into memory at once. A reply's `body` streams without a limit. */
const REPLY_BYTES = 32 << 20;
/** How much of a refusal's body goes into its failure. */
const EXCERPT_BYTES = 1024;

const authorities = new WeakMap<Response, string>();
const extras = new WeakMap<Response, Extra>();
/** The engine's `Request` forgets its `redirect`. */
const redirectModes = new WeakMap<Request, RequestRedirect | undefined>();

/** What the host adds to a reply, in the header `stepwell-extra`. */
interface Extra {
  url?: string;
  location?: string;
  compressed?: number;
}

export function installFetch(): void {
  const engineFetch = fetch;
  // The engine's own gives a signal that its `fetch` takes for aborted.
  AbortSignal.any = (signals) => {
    const controller = new AbortController();
    for (const signal of signals) {
      if (signal.aborted) controller.abort(signal.reason);
      signal.addEventListener("abort", () => controller.abort(signal.reason));
    }
    return controller.signal;
  };
  rememberRedirectModes();
  globalThis.fetch = async (input, init) => {
    if (wave?.isOver) return new Promise(() => {});
    const authority = new URL(input instanceof Request ? input.url : input).host;
    if (!wave) throw explain(authority, undefined);
    const sent = engineFetch(input, withHostOptions(input, init, wave.edition()));
    const response = await sent.catch((error) => Promise.reject(explain(authority, error)));
    authorities.set(response, authority);
    takeExtra(response);
    return Object.assign(response, readers);
  };
}

function redirectMode(input: unknown, init: RequestInit | undefined): RequestRedirect | undefined {
  return init?.redirect ?? redirectModes.get(init as Request) ?? redirectModes.get(input as Request);
}

function rememberRedirectModes(): void {
  const { prototype } = Request;
  const { clone } = prototype;
  prototype.clone = function (this: Request): Request {
    const copy = clone.call(this);
    redirectModes.set(copy, redirectModes.get(this));
    return copy;
  };
  globalThis.Request = new Proxy(Request, {
    construct(target, [input, init], newTarget) {
      const request = Reflect.construct(target, [input, init], newTarget);
      redirectModes.set(request, redirectMode(input, init));
      return request;
    },
  });
  prototype.constructor = Request;
}

function withHostOptions(input: RequestInfo | URL, init: RequestInit | undefined, edition: number): RequestInit {
  const redirect = edition === 1 ? "manual" : (redirectMode(input, init) ?? "follow");
  if (!["follow", "manual", "error"].includes(redirect)) {
    throw new TypeError(`"${redirect}" is no value for \`redirect\`; give "follow", "manual" or "error"`);
  }
  const given = init?.headers ?? (input instanceof Request ? input.headers : []);
  const headers = Symbol.iterator in given ? [...given] : Object.entries(given);
  if (!headers.some(([name]) => String(name).toLowerCase() === "accept")) headers.push(["accept", "*/*"]);
  headers.push(["stepwell-options", JSON.stringify({ redirect, decode: edition > 1 })]);
  // `init` may be a `Request`, whose properties a spread would not copy.
  return new Proxy({}, { get: (_, key) => (key === "headers" ? headers : init?.[key as keyof RequestInit]) });
}

function takeExtra(response: Response): void {
  const text = response.headers.get("stepwell-extra");
  if (text === null) return;
  const extra: Extra = JSON.parse(text);
  extras.set(response, extra);
  const headers = new Headers([...response.headers].filter(([name]) => name !== "stepwell-extra"));
  Object.defineProperty(response, "headers", { value: headers });
  if (extra.url) Object.defineProperties(response, { url: { value: extra.url }, redirected: { value: true } });
}

/** Edition 1 gets a body's bytes as they came, since it may decompress them itself. Only its text is decompressed. */
function decompress(response: Response): void {
  const reply = extras.get(response)?.compressed;
  if (reply !== undefined) decodeReply(BigInt(reply));
}

function explain(authority: string, error: unknown): unknown {
  const wasAborted = error instanceof DOMException;
  const failure = wasAborted ? undefined : httpFailure(authority);
  return failure ? fromHost(failure) : error;
}

const readers = {
  async arrayBuffer(this: Response): Promise<ArrayBuffer> {
    return (await readWhole(this)).buffer;
  },
  async bytes(this: Response): Promise<Uint8Array> {
    return readWhole(this);
  },
  async text(this: Response): Promise<string> {
    decompress(this);
    return new TextDecoder().decode(await readWhole(this));
  },
  async json(this: Response): Promise<unknown> {
    const text = await this.text();
    try {
      return JSON.parse(text);
    } catch (error) {
      throw new Failure(
        "invalid-reply",
        `the reply from ${authorities.get(this)} is not JSON: ${(error as Error).message}`,
      );
    }
  },
};

async function readWhole(response: Response): Promise<Uint8Array<ArrayBuffer>> {
  const authority = authorities.get(response) ?? "";
  const [reader, chunks] = [response.body?.getReader(), [] as Uint8Array[]];
  const read = async () => (await reader?.read().catch((error) => Promise.reject(explain(authority, error))))?.value;
  let length = 0;
  for (let chunk = await read(); chunk; chunk = await read()) {
    length += chunk.length;
    if (length > REPLY_BYTES) {
      const message = `the reply from ${authority} has more than ${REPLY_BYTES} bytes; read its \`body\` in chunks`;
      throw new Failure("too-large", message);
    }
    chunks.push(chunk);
  }
  const whole = new Uint8Array(length);
  let at = 0;
  for (const chunk of chunks) {
    whole.set(chunk, at);
    at += chunk.length;
  }
  return whole;
}

/**
 * Gives the reply if its status is 2xx, and otherwise throws the failure `http-STATUS`. That is retryable
 * for 408, 425, 429 and 5xx, after `Retry-After` if that is given.
 */
export async function ensureOk(reply: Response | Promise<Response>): Promise<Response> {
  const response = await reply;
  const { ok, status, headers, body } = response;
  if (ok) return response;
  const answered = `${authorities.get(response) ?? "the server"} answered ${status}`;
  const location = extras.get(response)?.location;
  if (location) {
    const setting = wave?.edition() === 1 ? "set `edition = 2` in handler.toml" : "leave `redirect` out";
    const remedy = `call that URL, or ${setting} to follow redirects`;
    throw new Failure(`http-${status}`, `${answered}, a redirect to ${location}; ${remedy}`);
  }
  decompress(response);
  const first = await Promise.resolve(body?.getReader().read()).catch(() => undefined);
  const excerpt = new TextDecoder().decode(first?.value?.subarray(0, EXCERPT_BYTES));
  const retryable = status >= 500 || [408, 425, 429].includes(status);
  const retryAfter = retryable ? delayOf(headers.get("retry-after") ?? "") : undefined;
  throw new Failure(`http-${status}`, `${answered}: ${excerpt}`, { retryable, retryAfter });
}

/** Reads `Retry-After`: a date, or seconds. The standard has only whole seconds, but servers send fractions too. */
function delayOf(header: string): number | undefined {
  // `Date.parse` takes almost anything with a digit for a date, so it gets only text that has a time of day.
  const untilDate = /\d:\d\d:\d\d/.test(header) ? Date.parse(header) - Date.now() : Number.NaN;
  const delay = /^[\d.]+$/.test(header) ? Math.round(Number(header) * 1000) : untilDate;
  return Number.isNaN(delay) ? undefined : delay;
}
