/** `Blob` and `File`, which live in memory. */

import { encodeUtf8 } from "stepwell:engine/web";
import { INSPECT, type Inspect } from "../globals.ts";
import { type Bytes, concat, textOf, viewOf, wellFormed } from "./bytes.ts";
import { streamOf } from "./streams.ts";

/** Returns the blob's own bytes, which the caller must not change. */
export let bytesOf: (blob: Blob) => Bytes;

function mediaType(type: unknown = ""): string {
  return /^[ -~]*$/.test(`${type}`) ? `${type}`.toLowerCase() : "";
}

export class Blob {
  #bytes: Bytes;
  readonly #type: string;

  static {
    bytesOf = (blob) => blob.#bytes;
  }

  constructor(parts: Iterable<unknown> = [], options?: BlobPropertyBag | null) {
    if (typeof parts !== "object" || !parts?.[Symbol.iterator]) {
      throw new TypeError("a Blob is made from a list of parts, as in new Blob([text])");
    }
    const encode = (text: string): Bytes =>
      encodeUtf8(options?.endings === "native" ? text.replace(/\r\n?/g, "\n") : text);
    const pieces = Array.from(parts, (part) =>
      part instanceof Blob ? part.#bytes : (viewOf(part) ?? encode(`${part}`)),
    );
    this.#bytes = concat(pieces);
    this.#type = mediaType(options?.type);
  }

  get size(): number {
    return this.#bytes.length;
  }

  get type(): string {
    return this.#type;
  }

  slice(start?: number, end?: number, type?: string): Blob {
    const piece = new Blob([], { type: mediaType(type) });
    piece.#bytes = this.#bytes.subarray(start, end);
    return piece;
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return this.#bytes.slice().buffer;
  }

  async bytes(): Promise<Bytes> {
    return this.#bytes.slice();
  }

  async text(): Promise<string> {
    return textOf(this.#bytes);
  }

  stream(): ReadableStream<Bytes> {
    return streamOf(this.#bytes);
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    return `Blob ${inspect({ size: this.size, type: this.type }, options)}`;
  }
}

export class File extends Blob {
  readonly #name: string;
  readonly #lastModified: number;

  constructor(parts: Iterable<unknown>, name: string, options?: FilePropertyBag | null) {
    if (name === undefined) throw new TypeError("a File needs a name, as in new File([text], name)");
    super(parts, options);
    this.#name = wellFormed(name);
    this.#lastModified = Math.trunc(Number(options?.lastModified ?? Date.now())) || 0;
  }

  get name(): string {
    return this.#name;
  }

  get lastModified(): number {
    return this.#lastModified;
  }

  override [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    const { size, type, name, lastModified } = this;
    return `File ${inspect({ size, type, name, lastModified }, options)}`;
  }
}
