/** Nothing here keeps spare random bytes, since a body's draws would then shift those of handler code. */

import * as native from "stepwell:engine/crypto";
import { viewOf } from "../../crypto/bytes.ts";
import { asBuffer, type Buffer } from "../internal/buffer-class.ts";
import { checkInteger, coded, invalidType, outOfRange } from "../internal/errors.ts";
import { callBack, MAX_INT32 } from "./arguments.ts";

function memoryOf(name: string, value: unknown): Uint8Array {
  const bytes = viewOf(value);
  if (!bytes) throw invalidType(name, "an instance of ArrayBuffer, Buffer, TypedArray, or DataView", value);
  return bytes;
}

/** Node.js rounds these numbers down. */
function countOf(name: string, value: unknown, most: number): number {
  if (typeof value !== "number") throw invalidType(name, "of type number", value);
  if (!(value >= 0 && value <= most)) throw outOfRange(name, `>= 0 && <= ${most}`, value);
  return Math.floor(value);
}

export function randomBytes(size: unknown, callback?: unknown): Buffer | undefined {
  const count = countOf("size", size, MAX_INT32);
  const draw = (): Buffer => asBuffer(native.randomBytes(count));
  return callback === undefined ? draw() : callBack(callback, draw);
}

/** `offset` and `size` count the array's elements. */
export function randomFillSync<T>(buffer: T, offset: unknown = 0, size?: unknown): T {
  const bytes = memoryOf("buf", buffer);
  const width = (buffer as Partial<Uint8Array>).BYTES_PER_ELEMENT ?? 1;
  const start = countOf("offset", offset, bytes.length / width);
  const room = bytes.length / width - start;
  bytes.set(native.randomBytes((size === undefined ? room : countOf("size", size, room)) * width), start * width);
  return buffer;
}

export function randomFill(buffer: unknown, ...rest: unknown[]): void {
  const callback = rest.pop();
  randomFillSync(buffer, rest[0], rest[1]);
  callBack(callback, () => buffer);
}

const INT_BYTES = 6;
const INT_RANGE = 2 ** (8 * INT_BYTES);

export function randomInt(...values: unknown[]): number | undefined {
  const hasMin = values[1] !== undefined && typeof values[1] !== "function";
  const [min, max, callback] = hasMin ? values : [0, ...values];
  if (!Number.isSafeInteger(min)) throw invalidType("min", "a safe integer", min);
  if (!Number.isSafeInteger(max)) throw invalidType("max", "a safe integer", max);
  const range = (max as number) - (min as number);
  checkInteger("max - min", range, 1, INT_RANGE - 1);
  const draw = (): number => {
    // The numbers above the last whole multiple of the range would favour the low results.
    for (;;) {
      const number = native.randomBytes(INT_BYTES).reduce((sum, byte) => sum * 256 + byte, 0);
      if (number < INT_RANGE - (INT_RANGE % range)) return (min as number) + (number % range);
    }
  };
  return callback === undefined ? draw() : callBack(callback, draw);
}

export function timingSafeEqual(left: unknown, right: unknown): boolean {
  const leftBytes = memoryOf("buf1", left);
  const rightBytes = memoryOf("buf2", right);
  if (leftBytes.length !== rightBytes.length) {
    throw coded(new RangeError("Input buffers must have the same byte length"), "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH");
  }
  return native.equalInConstantTime(leftBytes, rightBytes);
}
