/** What the web's APIs do with bytes. */

import { decodeUtf8 } from "stepwell:engine/web";

export type Bytes = Uint8Array<ArrayBuffer>;

/** Returns a view of a buffer's or a view's bytes, and `undefined` for any other value. */
export function viewOf(source: unknown): Bytes | undefined {
  if (ArrayBuffer.isView(source)) {
    return new Uint8Array(source.buffer as ArrayBuffer, source.byteOffset, source.byteLength);
  }
  const isBuffer = source instanceof ArrayBuffer || source instanceof SharedArrayBuffer;
  return isBuffer ? new Uint8Array(source as ArrayBuffer) : undefined;
}

/** Returns a copy, in a buffer of its own. */
export function concat(pieces: readonly Uint8Array[]): Bytes {
  const whole = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}

/** Reads UTF-8, without its byte order mark. */
export function textOf(bytes: Uint8Array): string {
  return decodeUtf8(bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? bytes.subarray(3) : bytes);
}

/** Converts a value as the standards do for a `USVString`. */
export function wellFormed(value: unknown): string {
  return `${value}`.toWellFormed();
}
