/** One request through the host, and its reply. `fetch`, Node's `http` and blobs are all made of this. */

import * as http from "stepwell:engine/http";
import type { RequestUrl } from "stepwell:engine/web";
import { decodeReply, httpFailure } from "stepwell:task/context@1.0.0";
import { isBuilding } from "../../src/building.ts";
import { fromHost } from "../../src/errors.ts";
import { Failure } from "../../src/failure.ts";
import type { Origin } from "../../src/fetch.ts";
import type { Lifetime } from "../../src/frame.ts";
import type { HeldRequest, Holdings } from "../../src/holdings.ts";
import { wake, watch } from "../../src/loop.ts";
import { mayRefuse } from "../../src/refusals.ts";
import { currentLifetime, takesTurns } from "../../src/sides.ts";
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
  /** In place of `body`: the id of a blob, which the host sends. */
  bodyBlob?: string | undefined;
  /** Whether the host is to answer it, at the address of blobs. */
  isAboutBlobs?: boolean;
  /** In place of `body`: pieces that are written as the host takes them. It streams them only into a blob. */
  pieces?: AsyncIterable<Uint8Array> | undefined;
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

/** A body that reads this much without a wait lets the others run, which it would never do if its server were faster. */
const MOST_BYTES_PER_ROUND = 64 << 10;

/** Keeps a request without its ticket, so that a reply which nothing refers to is still closed at once. */
class Hold implements HeldRequest {
  aborted: { reason: unknown } | undefined;
  #stopListening: (() => void) | undefined;

  constructor(
    readonly number: number,
    private readonly holdings: Holdings,
  ) {}

  listenTo(signal: AbortSignal): void {
    const abort = (): void => this.abort(signal.reason);
    signal.addEventListener("abort", abort);
    this.#stopListening = () => signal.removeEventListener("abort", abort);
  }

  abort(reason: unknown): void {
    this.aborted ??= { reason };
    this.end();
  }

  release(): void {
    this.#stopListening?.();
    this.#stopListening = undefined;
    this.holdings.releaseRequest(this);
  }

  /** Code that waits for the request gets an error, so that it releases what it holds, such as a lock. */
  end(): void {
    this.release();
    http.close(this.number);
    wake(this.number);
  }
}

/**
 * Sends a request, and resolves when the reply's headers have come. It rejects with the signal's reason, or with the
 * `Failure` that the host gives. In edition 1, what a wave's bodies have left running gets no answer.
 */
export async function exchange(request: Outgoing): Promise<Exchange> {
  const lifetime = currentLifetime();
  const authority = request.url[3];
  if (lifetime?.isOver) {
    if (!takesTurns || !mayRefuse()) return new Promise(() => {});
    request.signal?.throwIfAborted();
    const message = `the attempt that asks for ${authority} has ended, so it can make no request; use another step`;
    // A shared queue may have run another body's call as this attempt's code. That body should try again.
    throw new Failure("interrupted", message, { retryable: true });
  }
  if (isBuilding()) throw new TypeError(`top-level code runs during the build, so call ${authority} from a step`);
  if (!lifetime) throw explain(authority, undefined);
  request.signal?.throwIfAborted();
  const started = new Exchange(request, lifetime);
  if (request.pieces) await started.write(request.pieces);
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
  /** The blob that this reads, if `getBlob` made it. */
  declare blob: { id: string; isWhole: boolean } | undefined;
  #extra = NO_EXTRA;
  readonly #ticket: http.Ticket;
  readonly #lifetime: Lifetime;
  readonly #hold: Hold;
  #bytesSinceWait = 0;

  constructor(
    { method, url, headers, body, bodyBlob, isAboutBlobs, pieces, signal, redirect, decode }: Outgoing,
    lifetime: Lifetime,
  ) {
    this.#lifetime = lifetime;
    this.authority = url[3];
    const blob = bodyBlob ? `,"body_blob":"${bodyBlob}"` : isAboutBlobs ? ',"blobs":true' : "";
    const fields = ["stepwell-options", `{"redirect":"${redirect}","decode":${decode}${blob}}`];
    for (let index = 0; index < headers.length; index += 2) {
      const name = headers[index] as string;
      if (name === "authorization") refuseEncodedPlaceholder(headers[index + 1] as string);
      if (!CONNECTION_HEADERS.has(name)) fields.push(name, headers[index + 1] as string);
    }
    this.#ticket = http.send(method, url[1] === "https", this.authority, url[4], fields, pieces ? null : body);
    const { holdings } = lifetime;
    this.#hold = new Hold(this.number, holdings);
    holdings.addRequest(this.#hold);
    if (signal) this.#hold.listenTo(signal);
  }

  /** The URL that answered, if a redirect was followed. */
  get redirectedTo(): string | undefined {
    return this.#extra.url;
  }

  /** What a message calls the reply. */
  get subject(): string {
    return this.blob ? `the blob ${this.blob.id}` : `the reply from ${this.authority}`;
  }

  get location(): string | undefined {
    return this.#extra.location;
  }

  get number(): number {
    return this.#ticket.number;
  }

  get #isOpen(): boolean {
    return !this.#lifetime.isOver && http.isOpen(this.number);
  }

  /** Writes the request's body. If `pieces` fails, the request is closed, and the host sees that its body is incomplete. */
  async write(pieces: AsyncIterable<Uint8Array>): Promise<void> {
    try {
      for await (const piece of pieces) {
        for (let at = 0, length = piece.length; at < length; ) {
          // Waiting even when there is room lets the other bodies run.
          if (this.#isOpen) await watch(this.number);
          const count = this.#call(http.writePiece, piece.subarray(at));
          // The host has stopped reading, and its reply gives the reason.
          if (count === undefined) return;
          at += count;
        }
      }
      this.#call(http.endBody, undefined);
    } catch (error) {
      this.abort(error);
      throw error;
    }
  }

  /** Returns false if the reply has not come yet. */
  takeHead(): boolean {
    const head = this.#call(http.takeHead, undefined);
    if (!head) return false;
    this.status = head.shift() as number;
    this.headers = head as string[];
    for (let index = 0; index < head.length; index += 2) {
      if (head[index] === "stepwell-extra") this.#extra = JSON.parse(this.headers.splice(index, 2)[1] as string);
    }
    return true;
  }

  decompress(): void {
    const { compressed } = this.#extra;
    // Once the request is closed, the host may have given its reply's number to another.
    if (compressed !== undefined && currentLifetime() && this.#isOpen) decodeReply(compressed);
  }

  /**
   * Returns the next piece of the body, or `null` at its end. With `mostBytes`, the piece is the whole body, unless it
   * is longer than that. Wait for one call before making the next.
   */
  async read(mostBytes?: number): Promise<Bytes | null> {
    if (takesTurns && this.#bytesSinceWait >= MOST_BYTES_PER_ROUND && currentLifetime()?.isOver === false) {
      this.#bytesSinceWait = 0;
      if (this.#isOpen) await watch(this.number);
    }
    let chunk = this.#call(http.read, mostBytes);
    while (chunk === undefined) {
      this.#bytesSinceWait = 0;
      await watch(this.number);
      chunk = this.#call(http.read, mostBytes);
    }
    if (chunk === null || (mostBytes !== undefined && chunk.length <= mostBytes)) this.#hold.release();
    else this.#bytesSinceWait += chunk.length;
    return chunk;
  }

  /** Closes the request. Whoever waits for it, or reads it later, gets `reason` as an error. */
  abort(reason?: unknown): void {
    this.#hold.abort(reason);
  }

  #call<Argument, T>(step: (request: number, argument: Argument) => T, argument: Argument): T {
    if (this.#hold.aborted) throw this.#hold.aborted.reason;
    const lifetime = currentLifetime();
    if (takesTurns && !lifetime) throw new TypeError("handler code cannot read a reply; read it in its step's body");
    try {
      return step(this.number, argument);
    } catch (error) {
      const isOwn = this.#lifetime === lifetime && !lifetime.isOver;
      this.abort(isOwn ? explain(this.authority, error) : error);
      throw (this.#hold.aborted as { reason: unknown } | undefined)?.reason;
    }
  }
}
