/** The types of blobs. `platform/fetch/blobs.ts` moves their bytes, since it has the code for requests. */

/** Names a blob. It is plain JSON, so it can be part of any input, result or event. */
export interface BlobHandle {
  $blob: string;
  bytes: number;
  type: string;
}

type Piece = string | Uint8Array;

/** Text is stored as UTF-8. `null` is the body of a reply that has none, and makes an empty blob. */
export type BlobData =
  string | ArrayBuffer | ArrayBufferView | Blob | ReadableStream<Piece> | AsyncIterable<Piece> | Iterable<Piece> | null;

export interface PutBlobOptions {
  /** By default `text/plain; charset=utf-8` for text, a `Blob`'s own type, or else `application/octet-stream`. */
  type?: string | undefined;
}

export interface GetBlobOptions {
  /** The offset of the first byte, and that of the byte after the last. By default the range goes to the blob's end. */
  range?: readonly [start: number, end?: number | undefined] | undefined;
}

export interface Blobs {
  /** Stores the data as a new blob, without holding a stream in memory. If the stream fails, no blob is made. */
  putBlob(data: BlobData, options?: PutBlobOptions): Promise<BlobHandle>;
  /** Opens a blob. Give `fetch` the unread `body` of a whole blob, and the host sends the blob, whatever its size. */
  getBlob(handle: BlobHandle, options?: GetBlobOptions): Promise<Response>;
}

export let putBlob: Blobs["putBlob"];
export let getBlob: Blobs["getBlob"];

export function provideBlobs(blobs: Blobs): void {
  ({ putBlob, getBlob } = blobs);
}
