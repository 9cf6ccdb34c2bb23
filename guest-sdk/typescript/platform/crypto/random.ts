/** The ways in which these two draw from the host are part of the replay rules. */

import { randomBytes } from "stepwell:engine";

const MOST_BYTES = 65_536;

export function getRandomValues<T extends ArrayBufferView>(array: T): T {
  const kind = ArrayBuffer.isView(array) && (array as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];
  if (!kind || !/int/i.test(kind)) {
    throw new DOMException("getRandomValues needs a typed array of integers", "TypeMismatchError");
  }
  if (array.byteLength > MOST_BYTES) {
    throw new DOMException(`getRandomValues fills at most ${MOST_BYTES} bytes at once`, "QuotaExceededError");
  }
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(randomBytes(array.byteLength));
  return array;
}

export function randomUUID(): string {
  const bytes = randomBytes(16);
  // Release 1 read the first three groups as little-endian numbers.
  bytes.subarray(0, 4).reverse();
  bytes.subarray(4, 6).reverse();
  bytes.subarray(6, 8).reverse();
  bytes[6] = ((bytes[6] as number) & 0x0f) | 0x40;
  bytes[8] = ((bytes[8] as number) & 0x3f) | 0x80;
  const hex = bytes.toHex();
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
}
