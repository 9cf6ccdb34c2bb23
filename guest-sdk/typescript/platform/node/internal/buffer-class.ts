/** `Buffer` itself: the ways to make one. */

import { utf8Length } from "stepwell:engine/web";
import { BufferInstance, compareBytes, MAX_LENGTH } from "./buffer-instance.ts";
import { codecFor, findCodec, utf8 } from "./encodings.ts";
import { checkBytes, checkInteger, coded, invalidType, outOfRange } from "./errors.ts";

export type Buffer = BufferInstance;

/** A `Buffer` on the same memory. */
export function asBuffer({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer {
  return new BufferInstance(buffer as ArrayBuffer, byteOffset, byteLength);
}

function isArrayBuffer(value: unknown): value is ArrayBuffer {
  return (
    value instanceof ArrayBuffer || (typeof SharedArrayBuffer === "function" && value instanceof SharedArrayBuffer)
  );
}

function fromArrayBuffer(memory: ArrayBuffer, givenOffset: unknown, givenLength: unknown): Buffer {
  const offset = Number(givenOffset) || 0;
  const length = givenLength === undefined ? undefined : Math.max(Number(givenLength) || 0, 0);
  if (offset + (length ?? 0) > memory.byteLength) {
    const name = offset > memory.byteLength ? "offset" : "length";
    throw coded(new RangeError(`"${name}" is outside of buffer bounds`), "ERR_BUFFER_OUT_OF_BOUNDS");
  }
  return new BufferInstance(memory, offset, length);
}

function from(value: unknown, encodingOrOffset?: unknown, length?: unknown): Buffer {
  if (typeof value === "string") {
    return asBuffer((typeof encodingOrOffset === "string" ? codecFor(encodingOrOffset) : utf8).encode(value));
  }
  if (typeof value === "object" && value !== null) {
    if (isArrayBuffer(value)) return fromArrayBuffer(value, encodingOrOffset, length);
    const inner = value.valueOf?.();
    if (inner && inner !== value && (typeof inner === "string" || typeof inner === "object")) {
      return from(inner, encodingOrOffset, length);
    }
    if ("length" in value || ArrayBuffer.isView(value)) {
      const hasLength = typeof (value as ArrayLike<number>).length === "number";
      return new BufferInstance(hasLength ? (value as ArrayLike<number>) : []);
    }
    const json = value as { type?: unknown; data?: unknown; [Symbol.toPrimitive]?: (hint: string) => unknown };
    if (json.type === "Buffer" && Array.isArray(json.data)) return new BufferInstance(json.data);
    const text = json[Symbol.toPrimitive]?.("string");
    if (typeof text === "string") return from(text, encodingOrOffset);
  }
  throw invalidType("value", "a string, a Buffer, an ArrayBuffer, an Array or an array-like object", value);
}

/** The memory is always zeroed, so that a replay sees the same bytes. */
function allocUnsafe(size: number): Buffer {
  if (typeof size !== "number") throw invalidType("size", "of type number", size);
  if (!(size >= 0 && size <= MAX_LENGTH)) throw outOfRange("size", `>= 0 and <= ${MAX_LENGTH}`, size);
  return new BufferInstance(size);
}

function alloc(size: number, fill?: string | number | Uint8Array, encoding?: string): Buffer {
  const buffer = allocUnsafe(size);
  return fill ? buffer.fill(fill, 0, buffer.length, encoding) : buffer;
}

function concat(list: readonly Uint8Array[], length?: number): Buffer {
  if (!Array.isArray(list)) throw invalidType("list", "an instance of Array", list);
  if (list.length === 0) return new BufferInstance(0);
  let total = 0;
  for (const part of list) {
    checkBytes("list", part);
    total += part.length;
  }
  if (length !== undefined) checkInteger("length", length, 0, MAX_LENGTH);
  const whole = allocUnsafe(length ?? total);
  let at = 0;
  for (const part of list) {
    const fitting = at + part.length > whole.length ? part.subarray(0, whole.length - at) : part;
    whole.set(fitting, at);
    at += fitting.length;
  }
  return whole;
}

function byteLength(value: string | ArrayBuffer | ArrayBufferView, encoding?: string): number {
  if (ArrayBuffer.isView(value) || isArrayBuffer(value)) return value.byteLength;
  if (typeof value !== "string") throw invalidType("string", "a string, a Buffer or an ArrayBuffer", value);
  const { name } = (encoding && findCodec(encoding)) || utf8;
  if (name === "utf8") return utf8Length(value);
  if (name === "utf16le") return value.length * 2;
  if (name === "hex") return value.length >> 1;
  if (name === "latin1" || name === "ascii") return value.length;
  const padding = value.endsWith("==") ? 2 : value.endsWith("=") ? 1 : 0;
  return Math.floor(((value.length - padding) * 3) / 4);
}

function copyBytesFrom(view: Uint8Array, offset = 0, length: number = view.length): Buffer {
  if (!ArrayBuffer.isView(view)) throw invalidType("view", "an instance of TypedArray", view);
  checkInteger("offset", offset, 0, Number.MAX_SAFE_INTEGER);
  checkInteger("length", length, 0, Number.MAX_SAFE_INTEGER);
  return from(asBuffer(view.subarray(offset, offset + length)));
}

function compare(left: Uint8Array, right: Uint8Array): number {
  checkBytes("buf1", left);
  checkBytes("buf2", right);
  return compareBytes(left, right);
}

// Not a class, since old packages call it without `new`, and copy its static methods with `for ... in`.
function construct(value: unknown, encodingOrOffset?: unknown, length?: unknown): Buffer {
  if (typeof value !== "number") return from(value, encodingOrOffset, length);
  if (typeof encodingOrOffset === "string") throw invalidType("string", "of type string", value);
  return allocUnsafe(value);
}

export const Buffer = Object.assign(construct, {
  prototype: BufferInstance.prototype,
  poolSize: 8192,
  from,
  of: (...bytes: number[]): Buffer => new BufferInstance(bytes),
  alloc,
  allocUnsafe,
  allocUnsafeSlow: allocUnsafe,
  copyBytesFrom,
  concat,
  byteLength,
  compare,
  isBuffer: (value: unknown): value is Buffer => value instanceof BufferInstance,
  isEncoding: (name: unknown): boolean => typeof name === "string" && findCodec(name) !== undefined,
});
Object.defineProperty(Buffer, "name", { value: "Buffer" });
Object.setPrototypeOf(Buffer, Uint8Array);
BufferInstance.prototype.constructor = Buffer;
