/** Requests to one host, and their retries. */

import { StepwellError } from "./errors.ts";
import { decode } from "./json.ts";
import { nodePost, type Post } from "./node-http.ts";
import type { Schema } from "./schemas.ts";

/** 502 and 504 are a proxy's words for a host that is away. */
const PASSING = [408, 429, 502, 503, 504];
const [FIRST_DELAY_MS, LONGEST_DELAY_MS] = [100, 2000];
/** A host is never silent for so long: a stream has a comment every 10 s, and a wait asks for 20 s. */
const SILENCE_MS = 45_000;
const PROBLEM = "application/problem+json";

export interface ClientOptions {
  /** By default `http://127.0.0.1:7230`. */
  url?: string | undefined;
  token?: string | undefined;
  /** By default the token's, or else `default`. */
  namespace?: string | undefined;
  /** How long a call keeps trying while the host is away or overloaded. By default 30,000. */
  retry_ms?: number | undefined;
}

interface Call {
  body?: string;
  accept?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal | undefined;
}

interface Request {
  /** With a body it is a POST. */
  body?: BodyInit;
  headers?: Record<string, string>;
  signal?: AbortSignal | undefined;
  /** How long the request and the reading of its reply may take. With `null` there is no limit. */
  limitMs?: number | null;
}

/** Unless it is told both of these, `fetch` keeps a copy of all that it uploads, in case it must follow a redirect. */
const NO_COPY = { redirect: "error", window: null } as const;

export class Connection {
  readonly #url: URL;
  readonly #headers = new Headers({ "content-type": "application/json" });
  readonly #retryMs: number;
  #post: Post | undefined;

  constructor({ url = "http://127.0.0.1:7230", token, namespace, retry_ms = 30_000 }: ClientOptions) {
    if (!/^https?:\/\//i.test(url)) throw new TypeError(`the url ${url} must start with http:// or https://`);
    this.#url = new URL(url.replace(/\/*$/, "/v1/"));
    this.#retryMs = retry_ms;
    if (token) this.#headers.set("authorization", `Bearer ${token}`);
    // `fetch` sends each character of a header as one byte.
    if (namespace) this.#headers.set("stepwell-namespace", String.fromCharCode(...new TextEncoder().encode(namespace)));
  }

  /** The text of a successful reply, as it arrives. With a body it is a POST. */
  async *read(path: string, { body, accept = "application/json", headers = {}, signal }: Call): AsyncGenerator<string> {
    const over = new AbortController();
    const watchSilence = () => setTimeout(() => over.abort(new Error("it fell silent")), SILENCE_MS);
    const heard = async <T>(step: Promise<T>): Promise<T> => {
      const timer = watchSilence();
      try {
        return await step;
      } catch (cause) {
        signal?.throwIfAborted();
        throw this.#unreachable(cause);
      } finally {
        clearTimeout(timer);
      }
    };
    try {
      const reply = await heard(
        fetch(new URL(path, this.#url), {
          ...(body !== undefined && { method: "POST", body }),
          headers: [...this.#headers, ["accept", accept], ...Object.entries(headers)],
          signal: AbortSignal.any(signal ? [signal, over.signal] : [over.signal]),
        }),
      );
      if (!reply.ok) throw await heard(refusal(reply));
      yield "";
      const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
      while (reader) {
        const { done, value } = await heard(reader.read());
        if (done) return;
        yield value;
      }
    } finally {
      over.abort();
    }
  }

  /** Makes one request, and gives what `take` makes of a successful reply. */
  async request<T>(path: string, request: Request, take: (reply: Response) => T | Promise<T>): Promise<T> {
    const { body, headers, signal, limitMs = SILENCE_MS } = request;
    const late = new AbortController();
    const timer = limitMs === null ? undefined : setTimeout(() => late.abort(new Error("it fell silent")), limitMs);
    try {
      const reply = await fetch(this.#url.href + path, {
        ...(body !== undefined && { method: "POST", body, duplex: "half", ...NO_COPY }),
        headers: { ...Object.fromEntries(this.#headers), ...headers },
        signal: signal ? AbortSignal.any([signal, late.signal]) : late.signal,
      });
      if (!reply.ok) throw await refusal(reply);
      return await take(reply);
    } catch (cause) {
      signal?.throwIfAborted();
      throw cause instanceof StepwellError ? cause : this.#unreachable(cause);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Posts JSON once, as cheaply as the runtime can, and gives the text of a successful reply. */
  async post(path: string, body: string, limitMs = SILENCE_MS): Promise<string> {
    // HTTPS is left to `fetch`, which a program may have given a proxy or certificates.
    if (this.#url.protocol === "http:") this.#post ??= nodePost(Object.fromEntries(this.#headers));
    if (!this.#post) return this.request(path, { body, limitMs }, (reply) => reply.text());
    const url = this.#url.href + path;
    try {
      const { status, type, text } = await this.#post(url, body, limitMs);
      if (status >= 300) throw refusalOf(url, status, type === PROBLEM ? JSON.parse(text) : undefined);
      return text;
    } catch (cause) {
      throw cause instanceof StepwellError ? cause : this.#unreachable(cause);
    }
  }

  /** Repeats the call while the host is away or overloaded, for up to `retry_ms`. */
  async persist<T>(call: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const retry = this.patience(signal);
    for (;;) {
      try {
        return await call();
      } catch (error) {
        await retry(error);
      }
    }
  }

  /** Gives a function that waits before the next try, or throws the error if there is to be none. */
  patience(signal?: AbortSignal): (error: unknown) => Promise<void> {
    const pause = backoff();
    let deadline = 0;
    return async (error) => {
      deadline ||= performance.now() + this.#retryMs;
      const mayPass = error instanceof StepwellError && (!error.status || PASSING.includes(error.status));
      if (!mayPass || performance.now() >= deadline) throw error;
      await pause(error, signal);
      signal?.throwIfAborted();
    };
  }

  #unreachable(cause: unknown): StepwellError {
    const message = `the host at ${this.#url.origin} did not answer; check that it is running`;
    return new StepwellError("unreachable", message, undefined, { cause });
  }
}

/** A host that is stopping ends each wait and stream at once, so the next request must not follow immediately. */
export function breathe(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, FIRST_DELAY_MS));
}

/** Gives a function that waits longer each time that it is called, or until the signal fires. */
export function backoff(): (error: StepwellError, signal: AbortSignal | undefined) => Promise<void> {
  let delay = FIRST_DELAY_MS;
  return async (error, signal) => {
    // A host that answers asks for a second.
    const pause = (error.status ? Math.max(delay, 1000) : delay) * (1 + Math.random() / 5);
    delay = Math.min(delay * 2, LONGEST_DELAY_MS);
    if (signal?.aborted) return;
    await new Promise<void>((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", end);
        resolve();
      };
      const timer = setTimeout(end, pause);
      signal?.addEventListener("abort", end);
    });
  };
}

async function refusal(reply: Response): Promise<StepwellError> {
  const isProblem = reply.headers.get("content-type") === PROBLEM;
  return refusalOf(reply.url, reply.status, isProblem ? decode(await reply.text()) : undefined);
}

function refusalOf(url: string, status: number, problem: Schema<"Problem"> | undefined): StepwellError {
  if (problem) {
    const { code, detail, id, details } = problem;
    return new StepwellError(code, detail, status, { refused: id !== undefined, details });
  }
  const message = `${url} answered ${status}, and not as a host does; check the URL and any proxy`;
  return new StepwellError("unreachable", message, status);
}
