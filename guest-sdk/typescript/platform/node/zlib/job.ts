/** The options of `node:zlib`, and its functions that take all of their input at once. */

import { Codec, DEFAULTS, FINISH, NO_FLUSH, type Wrapping } from "../../compression/codec.ts";
import { NO_BYTES, viewOf } from "../../crypto/bytes.ts";
import { asBuffer, Buffer } from "../internal/buffer-class.ts";
import { MAX_LENGTH } from "../internal/buffer-instance.ts";
import { coded, invalidType, outOfRange } from "../internal/errors.ts";
import { unsupportedError } from "../unsupported.ts";
import { constants } from "./constants.ts";

export type Options = Record<string, unknown>;
export type Kind = { compresses: Wrapping } | { decompresses: Wrapping | "brotli" };

export interface Job {
  codec: Codec;
  /** How to flush after each chunk, and at the end. */
  flush: number;
  finishFlush: number;
  maxOutputLength: number;
}

/** A larger chunk would be no faster, and each step allocates a whole one. */
const LARGEST_CHUNK = 1024 * 1024;

export function startJob(kind: Kind, given: Options | undefined): Job {
  const options = given ?? {};
  const number = (name: string, least: number, most: number, fallback: number): number => {
    const value = options[name];
    if (value === undefined || Number.isNaN(value)) return fallback;
    if (typeof value !== "number") throw invalidType(`options.${name}`, "of type number", value);
    if (value < least || value > most) throw outOfRange(`options.${name}`, `>= ${least} and <= ${most}`, value);
    return Math.trunc(value);
  };
  const chunkSize = Math.min(
    number("chunkSize", constants.Z_MIN_CHUNK, Number.MAX_VALUE, DEFAULTS.chunkSize),
    LARGEST_CHUNK,
  );
  const maxOutputLength = number("maxOutputLength", 1, Number.MAX_SAFE_INTEGER, MAX_LENGTH);
  const dictionary = options.dictionary === undefined ? NO_BYTES : viewOf(options.dictionary);
  if (!dictionary)
    throw invalidType(
      "options.dictionary",
      "an instance of Buffer, TypedArray, DataView, or ArrayBuffer",
      options.dictionary,
    );

  if ("decompresses" in kind && kind.decompresses === "brotli") {
    const params = (options.params ?? {}) as Options;
    if (params[constants.BROTLI_DECODER_PARAM_LARGE_WINDOW])
      throw unsupportedError("Brotli's large window", "compress with the standard window");
    if (dictionary.length > 0) throw unsupportedError("A dictionary for Brotli", "compress without one");
    const { BROTLI_OPERATION_FINISH, BROTLI_OPERATION_EMIT_METADATA } = constants;
    const mustBeWhole =
      number("finishFlush", 0, BROTLI_OPERATION_EMIT_METADATA, BROTLI_OPERATION_FINISH) === BROTLI_OPERATION_FINISH;
    const codec = Codec.decompressor("brotli", { ...DEFAULTS, chunkSize });
    return { codec, flush: NO_FLUSH, finishFlush: mustBeWhole ? FINISH : NO_FLUSH, maxOutputLength };
  }

  // A decompressor with 0 takes the window's size from the header.
  const leastBits = "compresses" in kind ? (kind.compresses === "gzip" ? 9 : 8) : options.windowBits === 0 ? 0 : 8;
  const isGzip = ("compresses" in kind ? kind.compresses : kind.decompresses) === "gzip";
  const settings = {
    windowBits: number("windowBits", leastBits, constants.Z_MAX_WINDOWBITS, DEFAULTS.windowBits),
    level: number("level", constants.Z_MIN_LEVEL, constants.Z_MAX_LEVEL, DEFAULTS.level),
    memLevel: number("memLevel", constants.Z_MIN_MEMLEVEL, constants.Z_MAX_MEMLEVEL, DEFAULTS.memLevel),
    strategy: number("strategy", constants.Z_DEFAULT_STRATEGY, constants.Z_FIXED, DEFAULTS.strategy),
    // The gzip format has no place for a dictionary.
    dictionary: isGzip ? NO_BYTES : dictionary,
    chunkSize,
  };
  return {
    flush: number("flush", NO_FLUSH, constants.Z_BLOCK, NO_FLUSH),
    finishFlush: number("finishFlush", NO_FLUSH, constants.Z_BLOCK, FINISH),
    maxOutputLength,
    codec:
      "compresses" in kind
        ? Codec.compressor(kind.compresses, settings)
        : Codec.decompressor(kind.decompresses, settings),
  };
}

export function withErrno(error: unknown): unknown {
  const name = `${(error as { code?: string }).code}`.replace("ERR_", "BROTLI_DECODER");
  const errno = (constants as Record<string, number>)[name];
  return errno === undefined ? error : Object.assign(error as Error, { errno });
}

export function runWhole({ codec, finishFlush, maxOutputLength }: Job, input: Uint8Array): Buffer {
  const pieces: Uint8Array[] = [];
  let length = 0;
  try {
    for (const piece of codec.process(input, finishFlush)) {
      length += piece.length;
      if (length > maxOutputLength) {
        throw coded(
          new RangeError(`Cannot create a Buffer larger than ${maxOutputLength} bytes`),
          "ERR_BUFFER_TOO_LARGE",
        );
      }
      pieces.push(piece);
    }
  } catch (error) {
    throw withErrno(error);
  } finally {
    codec.close();
  }
  return pieces.length === 1 ? asBuffer(pieces[0] as Uint8Array) : Buffer.concat(pieces, length);
}
