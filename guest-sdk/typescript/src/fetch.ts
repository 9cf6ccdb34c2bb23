/** Gives `fetch` the host's reasons for a failure, which the engine drops. */

import { httpFailure } from "stepwell:task/context@1.0.0";
import { fromHost } from "./errors.ts";
import { Failure } from "./failure.ts";
import { wave } from "./wave.ts";

/** The most that is read into memory at once. A reply's `body` streams without a limit. */
const REPLY_BYTES = 32 << 20;
/** How much of a refusal's body goes into its failure. */
const EXCERPT_BYTES = 1024;

const authorities = new WeakMap<Response, string>();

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
  globalThis.fetch = async (input, init) => {
    if (wave?.isOver) return new Promise(() => {});
    const authority = new URL(input instanceof Request ? input.url : input).host;
    if (!wave) throw explain(authority, undefined);
    const response = await engineFetch(input, init).catch((error) => Promise.reject(explain(authority, error)));
    authorities.set(response, authority);
    return Object.assign(response, readers);
  };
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
  const first = await Promise.resolve(body?.getReader().read()).catch(() => undefined);
  const excerpt = new TextDecoder().decode(first?.value?.subarray(0, EXCERPT_BYTES));
  const retryable = status >= 500 || [408, 425, 429].includes(status);
  const retryAfter = retryable ? delayOf(headers.get("retry-after") ?? "") : undefined;
  const message = `${authorities.get(response) ?? "the server"} answered ${status}: ${excerpt}`;
  throw new Failure(`http-${status}`, message, { retryable, retryAfter });
}

function delayOf(header: string): number | undefined {
  const delay = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(delay) ? undefined : delay;
}
