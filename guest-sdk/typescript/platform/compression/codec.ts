/** A compressor or a decompressor, for both `CompressionStream` and `node:zlib`. */

import * as native from "stepwell:engine/crypto";
import { type Bytes, NO_BYTES } from "../crypto/bytes.ts";

/** zlib's numbers for these two ways to flush. */
export const NO_FLUSH = 0;
export const FINISH = 4;

/** "detect" reads both zlib's wrapping and gzip. */
export type Wrapping = "zlib" | "gzip" | "raw" | "detect";

export interface Settings {
  windowBits: number;
  level: number;
  memLevel: number;
  strategy: number;
  dictionary: Uint8Array;
  /** The size of the largest piece of output. */
  chunkSize: number;
}

export const DEFAULTS: Settings = {
  windowBits: 15,
  level: -1,
  memLevel: 8,
  strategy: 0,
  dictionary: NO_BYTES,
  chunkSize: 16 * 1024,
};

const GZIP_FIRST_BYTE = 0x1f;

function zlibWindowBits(wrapping: Wrapping, bits: number): number {
  return { zlib: bits, gzip: bits + 16, raw: -bits, detect: bits + 32 }[wrapping];
}

export class Codec {
  /** How much of the input was used. */
  bytesRead = 0;
  /** Whether input came after the end of the compressed data. From then on all input is ignored. */
  hasTrailingBytes = false;
  readonly #start: () => native.CodecState;
  readonly #chunkSize: number;
  readonly #reads: Wrapping | "brotli" | undefined;
  /** It is dropped when the data ends, since the collector does not know how much memory it holds. */
  #state: native.CodecState | undefined;
  #isGzip = false;

  private constructor(start: () => native.CodecState, chunkSize: number, reads?: Wrapping | "brotli") {
    this.#start = start;
    this.#chunkSize = chunkSize;
    this.#reads = reads;
    this.#state = start();
  }

  static compressor(wrapping: Wrapping, settings: Settings): Codec {
    const { level, memLevel, strategy, dictionary } = settings;
    const bits = zlibWindowBits(wrapping, Math.max(settings.windowBits, 9));
    return new Codec(() => native.deflateStart(bits, level, memLevel, strategy, dictionary), settings.chunkSize);
  }

  static decompressor(wrapping: Wrapping | "brotli", settings: Settings): Codec {
    if (wrapping === "brotli") return new Codec(native.unbrotliStart, settings.chunkSize, wrapping);
    const bits = zlibWindowBits(wrapping, wrapping === "raw" ? settings.windowBits || 15 : settings.windowBits);
    return new Codec(() => native.inflateStart(bits, settings.dictionary), settings.chunkSize, wrapping);
  }

  reset(): void {
    this.#state = this.#start();
    this.hasTrailingBytes = false;
  }

  close(): void {
    this.#state = undefined;
    this.#isGzip = false;
  }

  /** Yields the output for `input`, making each piece when it is asked for. With `FINISH` the data must be whole. */
  *process(input: Uint8Array, flush: number): Generator<Bytes, undefined> {
    if (this.bytesRead === 0)
      this.#isGzip = this.#reads === "gzip" || (this.#reads === "detect" && input[0] === GZIP_FIRST_BYTE);
    let rest = input;
    while (this.#state || this.#startsMember(rest)) {
      this.#state ??= this.#start();
      const [output, read, ended] = this.#step(this.#state, rest, flush);
      rest = rest.subarray(read);
      this.bytesRead += read;
      if (ended) this.#state = undefined;
      if (output.length > 0) yield output;
      if (!ended && rest.length === 0 && output.length < this.#chunkSize) break;
    }
    if (rest.length > 0) this.hasTrailingBytes = true;
    if (flush === FINISH && this.#state) {
      this.close();
      throw Object.assign(new Error("unexpected end of file"), { code: "Z_BUF_ERROR" });
    }
  }

  /** A gzip file may be several members in a row, with zeros after the last. */
  #startsMember(input: Uint8Array): boolean {
    return this.#isGzip && !this.hasTrailingBytes && input.length > 0 && input[0] !== 0;
  }

  #step(state: native.CodecState, input: Uint8Array, flush: number): ReturnType<typeof native.codecStep> {
    try {
      return native.codecStep(state, input, flush, this.#chunkSize);
    } catch (error) {
      this.close();
      throw error;
    }
  }
}
