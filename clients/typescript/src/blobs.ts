/** Uploads and downloads blobs, for the client and for a worker's tasks. */

import type { Connection } from "./connection.ts";
import { StepwellError } from "./errors.ts";
import type { Schema } from "./schemas.ts";

/** Names a blob. It is plain JSON, so it can be part of any input, result or event. */
export interface BlobHandle extends Schema<"Blob"> {}

type Piece = string | Uint8Array;
type Stream = ReadableStream<Piece> | AsyncIterable<Piece> | Iterable<Piece>;

/** Text is stored as UTF-8. `null` is the body of a reply that has none, and makes an empty blob. */
export type BlobData = string | ArrayBuffer | ArrayBufferView | Blob | Stream | null;

export interface PutBlobOptions {
  /** By default `text/plain; charset=utf-8` for text, a `Blob`'s own type, or else `application/octet-stream`. */
  type?: string | undefined;
  signal?: AbortSignal | undefined;
}

export interface GetBlobOptions {
  /** The offset of the first byte, and that of the byte after the last. By default the range goes to the blob's end. */
  range?: readonly [start: number, end?: number | undefined] | undefined;
  signal?: AbortSignal | undefined;
}

export async function putBlob(connection: Connection, data: BlobData, options: PutBlobOptions): Promise<BlobHandle> {
  const { type = defaultType(data), signal } = options;
  // This refuses a type that is no header's value, which `fetch` would report as it does a host that is away.
  const headers = Object.fromEntries(new Headers({ "content-type": type }));
  const upload = (body: BodyInit): Promise<BlobHandle> =>
    // An upload takes as long as its source does.
    connection.request("blobs", { body, headers, signal, limitMs: null }, (reply) => reply.json());
  if (data === null || typeof data === "string" || data instanceof Blob || isBytes(data)) {
    return connection.persist(() => upload((data ?? "") as BodyInit), signal);
  }
  const source = new Source(data);
  try {
    const handle = await upload(source.stream);
    // Some browsers send the words "[object ReadableStream]" in place of a stream.
    if (handle.bytes !== source.bytes) throw new TypeError("this `fetch` cannot upload a stream; give putBlob a Blob");
    return handle;
  } catch (error) {
    if (source.failure) throw source.failure.error;
    source.cancel();
    if (!(error instanceof StepwellError && error.code === "unreachable")) throw error;
    const message = `${error.message}. A stream can be read only once, so call putBlob again with a new one`;
    throw new StepwellError(error.code, message, error.status, { cause: error.cause });
  }
}

export async function getBlob(connection: Connection, handle: BlobHandle, options: GetBlobOptions): Promise<Response> {
  const { range, signal } = options;
  const id: unknown = handle?.$blob;
  if (typeof id !== "string" || !/^\w+$/.test(id)) {
    throw new TypeError("getBlob takes a blob's handle, which is an object with the key `$blob`");
  }
  const headers: Record<string, string> = range ? { range: rangeHeader(range) } : {};
  const take = async (reply: Response): Promise<Response> => {
    // An empty blob has no range to give.
    if (!range || reply.status === 206 || reply.headers.get("content-length") === "0") return reply;
    await reply.body?.cancel();
    const message = `${reply.url} ignored the header Range, as no host does; check the URL and any proxy`;
    throw new StepwellError("unreachable", message, reply.status);
  };
  return connection.persist(() => connection.request(`blobs/${id}`, { headers, signal }, take), signal);
}

function rangeHeader([start, end]: NonNullable<GetBlobOptions["range"]>): string {
  if (Number.isSafeInteger(start) && start >= 0) {
    if (end === undefined) return `bytes=${start}-`;
    if (Number.isSafeInteger(end) && end > start) return `bytes=${start}-${end - 1}`;
  }
  const rule = "a range is [start, end] in whole numbers from 0, and its end must be above its start";
  throw new StepwellError("invalid-range", `${rule}; [${start}, ${end}] is not such a range`);
}

function defaultType(data: BlobData): string {
  if (typeof data === "string") return "text/plain; charset=utf-8";
  return (data instanceof Blob && data.type) || "application/octet-stream";
}

function isBytes(data: unknown): data is ArrayBuffer | ArrayBufferView {
  return data instanceof ArrayBuffer || ArrayBuffer.isView(data);
}

/** Gives `fetch` the bytes of any stream, and keeps the stream's own error, which `fetch` reports as the network's. */
class Source {
  readonly stream: ReadableStream<Uint8Array>;
  bytes = 0;
  failure: { error: unknown } | undefined;
  readonly #chunks: AsyncIterator<unknown> | Iterator<unknown>;

  constructor(data: Stream) {
    this.#chunks = iteratorOf(data);
    this.stream = new ReadableStream({ pull: (controller) => this.#pull(controller) });
  }

  /** Lets the source release what it holds, such as a file. */
  cancel(): void {
    (async () => this.#chunks.return?.())().catch(() => {});
  }

  async #pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const chunk = await this.#next().catch((error: unknown) => {
      this.failure = { error };
      throw error;
    });
    if (chunk) controller.enqueue(chunk);
    else controller.close();
  }

  async #next(): Promise<Uint8Array | undefined> {
    const { done, value } = await this.#chunks.next();
    if (done) return undefined;
    const chunk = typeof value === "string" ? ENCODER.encode(value) : value;
    if (!(chunk instanceof Uint8Array)) {
      this.cancel();
      throw new TypeError(`a blob's stream must give text or bytes, not ${typeof chunk}s`);
    }
    this.bytes += chunk.length;
    // The source may fill the same buffer again before this chunk has been sent.
    return typeof value === "string" ? chunk : new Uint8Array(chunk);
  }
}

const ENCODER = new TextEncoder();

function iteratorOf(data: Stream): AsyncIterator<unknown> | Iterator<unknown> {
  // Not every browser can iterate over a stream.
  if (data instanceof ReadableStream) {
    const reader = data.getReader();
    const cancel = () => reader.cancel().then(() => ({ done: true, value: undefined }));
    return { next: () => reader.read(), return: cancel } as AsyncIterator<unknown>;
  }
  if (Symbol.asyncIterator in Object(data)) return (data as AsyncIterable<Piece>)[Symbol.asyncIterator]();
  if (Symbol.iterator in Object(data)) return (data as Iterable<Piece>)[Symbol.iterator]();
  const remedy = data instanceof Response ? "give it the reply's `body`" : "to store a value, give it the value's JSON";
  throw new TypeError(`putBlob takes text, bytes or a stream; ${remedy}`);
}
