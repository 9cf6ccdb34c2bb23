/** The body of a request or a reply. It becomes a stream only if one is asked for, since a stream is slow to make. */

import { encodeUtf8 } from "stepwell:engine/web";
import { Failure } from "../../src/failure.ts";
import { Blob, bytesOf } from "../web/blob.ts";
import { type Bytes, concat, viewOf } from "../web/bytes.ts";
import { FormData } from "../web/form-data.ts";
import { byteStream, isDisturbed, streamOf } from "../web/streams.ts";
import { URLSearchParams } from "../web/url.ts";
import { Exchange } from "./exchange.ts";
import { fieldValue } from "./headers.ts";
import { encodeForm } from "./multipart.ts";

/** The most of a reply that is read into memory at once, and the most that the host takes in a request. */
export const WHOLE_BYTES = 32 << 20;

type Source = string | Bytes | Exchange | ReadableStream<Bytes>;

/** The key under which a reply's own stream has its exchange. */
const EXCHANGE = Symbol("exchange");

/** Returns the exchange behind a reply's own stream, if nobody has read from that stream or is about to. */
export function unreadReply(stream: ReadableStream): Exchange | undefined {
  return stream.locked || isDisturbed(stream) ? undefined : (stream as { [EXCHANGE]?: Exchange })[EXCHANGE];
}

export class Content {
  #source: Source;
  #isTaken = false;

  /** `origin` is the exchange that the bytes come from, also when they pass through a stream. */
  constructor(
    source: Source,
    readonly origin?: Exchange,
  ) {
    this.#source = source;
  }

  /** Makes the content for a `body`, and adds its type to `fields` unless they have one. */
  static from(body: unknown, fields: string[]): Content {
    const { source, type } = extract(body);
    if (type && fieldValue(fields, "content-type") === null) fields.push("content-type", type);
    return new Content(source);
  }

  get isUsed(): boolean {
    return this.#isTaken || (this.#source instanceof ReadableStream && isDisturbed(this.#source));
  }

  get stream(): ReadableStream<Bytes> {
    const source = this.#source;
    if (source instanceof ReadableStream) return source;
    this.#source =
      source instanceof Exchange
        ? replyStream(source)
        : streamOf(typeof source === "string" ? encodeUtf8(source) : source);
    if (this.#isTaken) this.#source.getReader();
    return this.#source;
  }

  clone(): Content {
    this.#checkUsable();
    if (typeof this.#source === "string" || this.#source instanceof Uint8Array) return new Content(this.#source);
    const [kept, given] = this.stream.tee();
    this.#source = kept;
    return new Content(given, this.origin);
  }

  /** Hands the body to a new owner. */
  move(): Content {
    return new Content(this.#take(), this.origin);
  }

  /** If the body is a whole blob, this uses it up and returns the blob's id, so that the host can send it. */
  takeBlob(): string | undefined {
    const source = this.#source;
    if (!(source instanceof ReadableStream)) return undefined;
    const blob = unreadReply(source)?.blob;
    if (!blob?.isWhole) return undefined;
    this.#take();
    source.cancel();
    return blob.id;
  }

  /** Returns the whole body. Bytes that were given are not copied. */
  read(mostBytes: number): string | Bytes | Promise<Bytes> {
    const source = this.#take();
    return typeof source === "string" || source instanceof Uint8Array ? source : this.#collect(source, mostBytes);
  }

  async #collect(source: Exchange | ReadableStream<Bytes>, mostBytes: number): Promise<Bytes> {
    const bytes = await (source instanceof Exchange ? source.read(mostBytes) : readStream(source, mostBytes));
    if (bytes && bytes.length <= mostBytes) return bytes;
    if (source instanceof Exchange) source.abort();
    throw new Failure("too-large", this.#excess(mostBytes));
  }

  #excess(mostBytes: number): string {
    if (this.origin) {
      const orStore = this.origin.blob ? "" : ", or store that with attempt.putBlob";
      return `${this.origin.subject} has more than ${mostBytes} bytes; read its \`body\` in chunks${orStore}`;
    }
    const remedy =
      "store it with attempt.putBlob, and send the unread `body` that attempt.getBlob gives for the whole blob";
    return `a request's body may have ${mostBytes} bytes unless it is a blob; ${remedy}`;
  }

  #take(): Source {
    this.#checkUsable();
    this.#isTaken = true;
    return this.#source;
  }

  #checkUsable(): void {
    if (this.isUsed || (this.#source instanceof ReadableStream && this.#source.locked)) {
      throw new TypeError("Body is unusable: Body has already been read");
    }
  }
}

function replyStream(reply: Exchange): ReadableStream<Bytes> {
  const stream = byteStream(
    () => reply.read(),
    () => reply.abort(),
  );
  return Object.defineProperty(stream, EXCHANGE, { value: reply });
}

/** Returns a copy of all that the stream gives, or `null` if that is more than `mostBytes`. */
async function readStream(stream: ReadableStream<Bytes>, mostBytes: number): Promise<Bytes | null> {
  const reader = stream.getReader();
  const chunks: Bytes[] = [];
  let length = 0;
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    if (!(next.value instanceof Uint8Array)) {
      throw new TypeError("a body's stream must give Uint8Arrays; pipe text through a TextEncoderStream");
    }
    length += next.value.length;
    if (length > mostBytes) {
      reader.cancel().catch(() => {});
      return null;
    }
    chunks.push(next.value);
  }
  return concat(chunks);
}

function extract(body: unknown): { source: Source; type?: string } {
  if (typeof body === "string") return { source: body, type: "text/plain;charset=UTF-8" };
  const bytes = viewOf(body);
  if (bytes) return { source: bytes.slice() };
  if (body instanceof URLSearchParams) {
    return { source: `${body}`, type: "application/x-www-form-urlencoded;charset=UTF-8" };
  }
  if (body instanceof Blob) return { source: bytesOf(body), type: body.type };
  if (body instanceof FormData) return encodeForm(body);
  if (body instanceof ReadableStream) {
    if (body.locked || isDisturbed(body)) throw new TypeError("a body's stream must not be locked or read already");
    return { source: body };
  }
  // Node.js takes these too, such as its own streams.
  if (Symbol.asyncIterator in Object(body)) return { source: streamFrom(body as AsyncIterable<unknown>) };
  return extract(`${body}`);
}

function streamFrom(chunks: AsyncIterable<unknown>): ReadableStream<Bytes> {
  async function* bytes(): AsyncGenerator<Bytes> {
    for await (const chunk of chunks) yield viewOf(chunk) ?? encodeUtf8(chunk as string);
  }
  return (ReadableStream as unknown as { from(chunks: AsyncIterable<Bytes>): ReadableStream<Bytes> }).from(bytes());
}
