/** One request through the host, and its reply. `fetch` and Node's `http` are both made of this. */

import * as http from "stepwell:engine/http";
import type { RequestUrl } from "stepwell:engine/web";
import { decodeReply, httpFailure } from "stepwell:task/context@1.0.0";
import { isBuilding } from "../../src/building.ts";
import { fromHost } from "../../src/errors.ts";
import { Failure } from "../../src/failure.ts";
import type { Origin } from "../../src/fetch.ts";
import { wake, wakeAll, watch } from "../../src/loop.ts";
import { wave } from "../../src/wave.ts";
import type { Bytes } from "../web/bytes.ts";

/** These describe a connection, which is the host's business. It refuses a request that has one. */
const CONNECTION_HEADERS = new Set([
  "connection",
  "host",
  "http2-settings",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "transfer-encoding",
  "upgrade",
]);

export interface Outgoing {
  method: string;
  /** From `parseRequestUrl`, with the scheme `http` or `https`. */
  url: RequestUrl;
  /** Each name, in lower case, is followed by its value. */
  headers: string[];
  body: string | Uint8Array | undefined;
  signal: AbortSignal | undefined;
  redirect: RequestRedirect;
  /** Whether the host undoes the reply's `Content-Encoding`. */
  decode: boolean;
}

/** What the host adds to a reply, in the header `stepwell-extra`. */
interface Extra {
  url?: string;
  location?: string;
  compressed?: number;
}

const NO_EXTRA: Extra = {};

/** Code that a body has left waiting gets an error, so that it releases what it holds, such as a lock. */
function endWave(): void {
  http.closeAll();
  wakeAll();
}

/**
 * Sends a request, and resolves when the reply's headers have come. It rejects with the signal's reason, or with the
 * `Failure` that the host gives. What a wave's bodies have left running gets no answer.
 */
export async function exchange(request: Outgoing): Promise<Exchange> {
  if (wave?.isOver) return new Promise(() => {});
  const authority = request.url[3];
  if (isBuilding()) throw new TypeError(`top-level code runs during the build, so call ${authority} from a step`);
  if (!wave) throw explain(authority, undefined);
  request.signal?.throwIfAborted();
  wave.onEnd(endWave);
  const started = new Exchange(request);
  do await watch(started.number);
  while (!started.takeHead());
  return started;
}

/** A client encodes its password for Basic authentication, and the host would then not find the placeholder. */
function refuseEncodedPlaceholder(authorization: string): void {
  const [, encoded] = /^basic +((?:[a-z\d+/]{4})*(?:[a-z\d+/]{2}==|[a-z\d+/]{3}=)?)$/i.exec(authorization) ?? [];
  if (!encoded || !atob(encoded).includes("{{secret:")) return;
  const remedy =
    'read it with attempt.secret(NAME), or keep the encoded pair as the secret and send "Basic {{secret:NAME}}"';
  throw new Failure(
    "secret-denied",
    `the host cannot fill in a secret that is encoded for Basic authentication; ${remedy}`,
  );
}

function explain(authority: string, error: unknown): unknown {
  const failure = httpFailure(authority);
  return failure ? fromHost(failure) : error;
}

export class Exchange implements Origin {
  readonly authority: string;
  status = 0;
  /** Each name, in lower case, is followed by its value. */
  headers: string[] = [];
  #extra = NO_EXTRA;
  readonly #ticket: http.Ticket;
  readonly #wave = wave;
  #aborted: { reason: unknown } | undefined;
  #stopListening: (() => void) | undefined;

  constructor({ method, url, headers, body, signal, redirect, decode }: Outgoing) {
    this.authority = url[3];
    const fields = ["stepwell-options", `{"redirect":"${redirect}","decode":${decode}}`];
    for (let index = 0; index < headers.length; index += 2) {
      const name = headers[index] as string;
      if (name === "authorization") refuseEncodedPlaceholder(headers[index + 1] as string);
      if (!CONNECTION_HEADERS.has(name)) fields.push(name, headers[index + 1] as string);
    }
    this.#ticket = http.send(method, url[1] === "https", this.authority, url[4], fields, body);
    if (signal) this.#listenTo(signal);
  }

  #listenTo(signal: AbortSignal): void {
    const abort = (): void => this.abort(signal.reason);
    const stop = (): void => {
      signal.removeEventListener("abort", abort);
      this.#wave?.offEnd(stop);
      this.#stopListening = undefined;
    };
    signal.addEventListener("abort", abort);
    this.#wave?.onEnd(stop);
    this.#stopListening = stop;
  }

  /** The URL that answered, if a redirect was followed. */
  get redirectedTo(): string | undefined {
    return this.#extra.url;
  }

  get location(): string | undefined {
    return this.#extra.location;
  }

  get number(): number {
    return this.#ticket.number;
  }

  /** Returns false if the reply has not come yet. */
  takeHead(): boolean {
    const head = this.#call(http.takeHead);
    if (!head) return false;
    this.status = head.shift() as number;
    this.headers = head as string[];
    for (let index = 0; index < head.length; index += 2) {
      if (head[index] === "stepwell-extra") this.#extra = JSON.parse(this.headers.splice(index, 2)[1] as string);
    }
    return true;
  }

  decompress(): void {
    if (this.#extra.compressed !== undefined && this.#wave === wave) decodeReply(this.#extra.compressed);
  }

  /**
   * Returns the next piece of the body, or `null` at its end. With `mostBytes`, the piece is the whole body, unless it
   * is longer than that. Wait for one call before making the next.
   */
  async read(mostBytes?: number): Promise<Bytes | null> {
    let chunk = this.#call(http.read, mostBytes);
    while (chunk === undefined) {
      await watch(this.number);
      chunk = this.#call(http.read, mostBytes);
    }
    if (chunk === null || mostBytes !== undefined) this.#stopListening?.();
    return chunk;
  }

  /** Closes the request. Whoever waits for it, or reads it later, gets `reason` as an error. */
  abort(reason?: unknown): void {
    this.#aborted ??= { reason };
    this.#stopListening?.();
    http.close(this.number);
    wake(this.number);
  }

  #call<T>(step: (request: number, mostBytes: number | undefined) => T, mostBytes?: number): T {
    if (this.#aborted) throw this.#aborted.reason;
    try {
      return step(this.number, mostBytes);
    } catch (error) {
      const isCurrent = this.#wave === wave && !wave?.isOver;
      this.abort(isCurrent ? explain(this.authority, error) : error);
      throw (this.#aborted as { reason: unknown } | undefined)?.reason;
    }
  }
}
