/** An attempt's `putBlob` and `getBlob`, which are requests that the host itself answers. */

import { encodeUtf8, parseRequestUrl, type RequestUrl } from "stepwell:engine/web";
import type { BlobHandle, GetBlobOptions, PutBlobOptions } from "../../src/blobs.ts";
import { Failure } from "../../src/failure.ts";
import { Blob, bytesOf } from "../web/blob.ts";
import { type Bytes, viewOf } from "../web/bytes.ts";
import { unreadReply } from "./content.ts";
import { type Exchange, exchange, type Outgoing } from "./exchange.ts";
import { fieldsOf } from "./headers.ts";
import { Response, responseTo } from "./response.ts";

const BLOBS_URL = "http://blobs.stepwell.invalid/";
/** Smaller chunks are joined up to this size, since each piece costs a round of the event loop. */
const PIECE_BYTES = 64 << 10;

type Chunks = AsyncIterable<unknown> | Iterable<unknown>;

export async function putBlob(data: unknown, { type, ...rest }: PutBlobOptions = {}): Promise<BlobHandle> {
  refuseUnknown("putBlob", rest);
  const headers = fieldsOf({ "content-type": type ?? defaultType(data) });
  const reply = await ask("POST", "", headers, joined(chunksOf(data)));
  return responseTo(BLOBS_URL, "POST", reply).json() as Promise<BlobHandle>;
}

export async function getBlob(handle: BlobHandle, { range, ...rest }: GetBlobOptions = {}): Promise<Response> {
  refuseUnknown("getBlob", rest);
  const id: unknown = handle?.$blob;
  if (typeof id !== "string" || !/^\w+$/.test(id)) {
    throw new Failure("invalid-option", "getBlob takes a blob's handle, which is an object with the key `$blob`");
  }
  const reply = await ask("GET", id, range ? ["range", rangeHeader(range)] : []);
  reply.blob = { id, isWhole: !range };
  return responseTo(BLOBS_URL + id, "GET", reply);
}

function ask(method: string, id: string, headers: string[], pieces?: Outgoing["pieces"]): Promise<Exchange> {
  const url = parseRequestUrl(BLOBS_URL + id) as RequestUrl;
  return exchange({
    method,
    url,
    headers,
    body: undefined,
    isAboutBlobs: true,
    pieces,
    signal: undefined,
    redirect: "manual",
    decode: false,
  });
}

function refuseUnknown(call: string, options: object): void {
  const [key] = Object.keys(options);
  if (key !== undefined) throw new Failure("invalid-option", `${call} has no option \`${key}\``);
}

function rangeHeader([start, end]: NonNullable<GetBlobOptions["range"]>): string {
  if (Number.isSafeInteger(start) && start >= 0) {
    if (end === undefined) return `bytes=${start}-`;
    if (Number.isSafeInteger(end) && end > start) return `bytes=${start}-${end - 1}`;
  }
  const rule = "a range is [start, end] in whole numbers from 0, and its end must be above its start";
  throw new Failure("invalid-range", `${rule}; [${start}, ${end}] is not such a range`);
}

function defaultType(data: unknown): string {
  if (typeof data === "string") return "text/plain; charset=utf-8";
  return (data instanceof Blob && data.type) || "application/octet-stream";
}

function chunksOf(data: unknown): Chunks {
  if (data === null) return [];
  if (typeof data === "string" || viewOf(data)) return [data];
  if (data instanceof Blob) return [bytesOf(data)];
  if (data instanceof ReadableStream) {
    const reply = unreadReply(data);
    // A blob has no `Content-Encoding`, so nobody could tell later that its bytes are compressed.
    reply?.decompress();
    return reply ? readDirectly(reply, data.getReader()) : data;
  }
  if (Symbol.asyncIterator in Object(data) || Symbol.iterator in Object(data)) return data as Chunks;
  const remedy = data instanceof Response ? "give it the reply's `body`" : "to store a value, give it the value's JSON";
  throw new Failure("invalid-option", `putBlob takes text, bytes or a stream; ${remedy}`);
}

/** Goes around the reply's stream, whose code would take most of the time. */
async function* readDirectly(reply: Exchange, lock: ReadableStreamDefaultReader): AsyncGenerator<Bytes> {
  try {
    for (let chunk = await reply.read(); chunk; chunk = await reply.read()) yield chunk;
  } finally {
    await lock.cancel();
  }
}

/** Each piece is valid only until the next one is asked for. */
async function* joined(chunks: Chunks): AsyncGenerator<Bytes> {
  const piece = new Uint8Array(PIECE_BYTES);
  let length = 0;
  for await (const chunk of chunks) {
    const bytes = typeof chunk === "string" ? encodeUtf8(chunk) : viewOf(chunk);
    if (!bytes) throw new Failure("invalid-option", `a blob's stream must give text or bytes, not ${typeof chunk}s`);
    if (length > 0 && length + bytes.length > PIECE_BYTES) {
      yield piece.subarray(0, length);
      length = 0;
    }
    if (bytes.length >= PIECE_BYTES) {
      yield bytes;
    } else {
      piece.set(bytes, length);
      length += bytes.length;
    }
  }
  if (length > 0) yield piece.subarray(0, length);
}
