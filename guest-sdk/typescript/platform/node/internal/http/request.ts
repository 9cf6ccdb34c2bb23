/** `http.ClientRequest`. It collects the body and then sends it whole, as the host does with any request. */

import { currentFrame } from "../../../../src/frame.ts";
import { nextTick } from "../../../../src/loop.ts";
import { mayRefuse } from "../../../../src/refusals.ts";
import { runInSavedFrame } from "../../../../src/sides.ts";
import type { Exchange } from "../../../fetch/exchange.ts";
import { STATUS_TEXTS } from "../../../fetch/statuses.ts";
import { unsupportedError } from "../../unsupported.ts";
import { asBuffer, Buffer } from "../buffer-class.ts";
import { abortError, coded, invalidType } from "../errors.ts";
import { type Agent, connectWith } from "./agent.ts";
import { authorityOf, type RequestArguments, readArguments, targetOf } from "./arguments.ts";
import { mergedHeaders, pairsOf } from "./headers.ts";
import { IncomingMessage } from "./incoming.ts";
import type { RequestOptions } from "./options.ts";
import { OutgoingMessage } from "./outgoing.ts";
import { checkTimeout, RequestSocket } from "./socket.ts";
import { send } from "./wire.ts";

type Done = (error?: unknown) => void;

/** `node:http` sets this, since a program can replace its `globalAgent`. */
export const defaults = {} as { agent(): Agent };

const reset = (message: string): Error => coded(new Error(message), "ECONNRESET");

export class ClientRequest extends OutgoingMessage {
  agent: Agent | undefined;
  method: string;
  protocol: string;
  host: string;
  path: string;
  socket: RequestSocket | null = null;
  res: IncomingMessage | null = null;
  aborted = false;
  reusedSocket = false;
  readonly #options: RequestOptions;
  readonly #frame = currentFrame();
  readonly #cancel = new AbortController();
  readonly #chunks: Buffer[] = [];
  #length = 0;
  #isBodyWhole = false;
  #isSent = false;

  constructor(...given: RequestArguments) {
    super();
    const [options, onResponse] = readArguments(given);
    const defaultAgent = (options._defaultAgent as Agent | undefined) ?? defaults.agent();
    if (options.agent === false) this.agent = Reflect.construct(defaultAgent.constructor, []);
    else this.agent = options.agent ?? (options.createConnection ? undefined : defaultAgent);
    if (this.agent && typeof this.agent.addRequest !== "function") {
      throw invalidType("options.agent", "an Agent, undefined or false", this.agent);
    }
    const target = targetOf(options, defaultAgent, this.agent);
    this.method = target.method;
    this.protocol = target.protocol;
    this.host = target.host;
    this.path = target.path;
    this.#options = { ...options, ...target };
    if (options.timeout !== undefined) checkTimeout(options.timeout);
    this.#setFirstHeaders();
    if (onResponse) this.once("response", onResponse);
    if (options.signal) this.#obey(options.signal);

    if (this.agent) {
      this.agent.addRequest(this, this.#options);
    } else {
      connectWith(
        (connected) => options.createConnection?.(this.#options, connected),
        (error, socket) => this.onSocket(socket, error),
      );
    }
  }

  #setFirstHeaders(): void {
    const { headers, auth, setHost } = this.#options;
    if (Array.isArray(headers)) {
      for (const [name, value] of pairsOf(headers.flat())) this.appendHeader(name, value);
    } else {
      this.setHeaders(Object.entries(headers ?? {}));
    }
    if (setHost !== false && !this.hasHeader("host")) this.setHeader("Host", authorityOf(this.#options));
    if (auth && !this.hasHeader("authorization")) {
      this.setHeader("Authorization", `Basic ${Buffer.from(auth).toString("base64")}`);
    }
  }

  #obey(signal: AbortSignal): void {
    const abort = (): void => void this.destroy(abortError(signal));
    if (signal.aborted && mayRefuse()) nextTick(abort);
    signal.addEventListener("abort", abort);
    this.once("close", () => signal.removeEventListener("abort", abort));
  }

  get connection(): RequestSocket | null {
    return this.socket;
  }

  /** The agent calls this. */
  onSocket(socket: unknown, error?: unknown): void {
    nextTick(() => {
      if (!(socket instanceof RequestSocket)) {
        this.destroy(error ?? unsupportedError("An agent's own socket", "the host makes the connection; use `Agent`"));
      } else if (this.destroyed) {
        socket.release();
      } else {
        this.#useSocket(socket);
      }
    });
  }

  #useSocket(socket: RequestSocket): void {
    this.socket = socket;
    socket.on("timeout", () => {
      this.emit("timeout");
      this.res?.emit("timeout");
    });
    socket.on("error", (error: unknown) => this.destroy(error));
    socket.on("close", () => this.destroy());
    this.emit("socket", socket);
    // The server is asked nothing until the body is whole, so a caller that waits for its go-ahead gets one.
    if (/100-continue/i.test(String(this.getHeader("expect")))) this.emit("continue");
    this.#sendIfReady();
  }

  override _write(chunk: Buffer, _encoding: string, done: Done): void {
    this.headersSent = true;
    // The caller may reuse its buffer once it has been called back.
    this.#chunks.push(Buffer.from(chunk));
    this.#length += chunk.length;
    this.#isBodyWhole ||= this.#length >= Number(this.getHeader("content-length"));
    this.#sendIfReady();
    done();
  }

  override _final(done: Done): void {
    this.headersSent = true;
    this.#isBodyWhole = true;
    this.#sendIfReady();
    done();
  }

  #sendIfReady(): void {
    const { socket } = this;
    if (!socket || !this.#isBodyWhole || this.#isSent || this.destroyed) return;
    this.#isSent = true;
    socket.noteActivity();
    const body = Buffer.concat(this.#chunks.splice(0));
    runInSavedFrame(this.#frame, () => send(this, socket.target, body, this.#cancel.signal)).then(
      // From a tick, an exception in a listener fails the attempt. A promise would hide it.
      (reply) => nextTick(() => this.#receive(socket, reply)),
      (error) => this.destroy(error),
    );
  }

  #receive(socket: RequestSocket, reply: Exchange): void {
    if (this.destroyed) return;
    socket.noteActivity();
    const response = Object.assign(new IncomingMessage(socket), {
      req: this,
      statusCode: reply.status,
      statusMessage: STATUS_TEXTS[reply.status] ?? "",
      rawHeaders: reply.headers,
      headers: mergedHeaders(reply.headers, this.#options.joinDuplicateHeaders === true),
    });
    const take = (chunk: Uint8Array | null): void => {
      if (response.destroyed) return;
      response.complete = chunk === null;
      if (response.complete) socket.release();
      else socket.noteActivity();
      response.push(chunk && asBuffer(chunk));
    };
    response._read = () => {
      reply.read().then(
        (chunk) => nextTick(() => take(chunk)),
        (error) => response.destroy(error),
      );
    };
    this.res = response;
    if (!this.emit("response", response)) response.resume();
    // Reading ahead lets a short reply complete even if nobody reads it.
    response.read(0);
  }

  override _destroy(error: unknown, done: Done): void {
    const { socket, res: response } = this;
    socket?.release();
    if (!response?.complete) {
      this.#cancel.abort();
      socket?.destroy();
      response?.destroy(reset("aborted"));
    }
    const isExpected = response !== null || (this.aborted && !socket);
    done(error ?? (isExpected ? null : reset("socket hang up")));
  }

  abort(): void {
    if (!this.aborted) nextTick(() => this.emit("abort"));
    this.aborted = true;
    this.destroy();
  }

  setTimeout(timeout: number, callback?: () => void): this {
    checkTimeout(timeout);
    if (callback) this.once("timeout", callback);
    if (this.socket) this.socket.setTimeout(timeout);
    else this.once("socket", (socket: RequestSocket) => socket.setTimeout(timeout));
    return this;
  }

  // The host tunes its own connections.
  setNoDelay(): void {}

  setSocketKeepAlive(): void {}
}
