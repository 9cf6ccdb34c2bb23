/** What a `Buffer` adds to `Uint8Array`. */

import { viewOf } from "../../web/bytes.ts";
import { numberMethods } from "./buffer-numbers.ts";
import { codecFor } from "./encodings.ts";
import { checkBytes, checkInteger, checkString, coded, invalidType, invalidValue, outOfRange } from "./errors.ts";

export const MAX_LENGTH = 2 ** 31 - 1;
export const INSPECT_MAX_BYTES = 50;

type Needle = string | number | Uint8Array;

const COMPARED_BYTES = 4096;
const plain = Uint8Array.prototype;

export function compareBytes(left: Uint8Array, right: Uint8Array): number {
  const shared = Math.min(left.length, right.length);
  // Native code makes and compares hexadecimal text, which sorts as its bytes do, far faster than a loop here.
  for (let at = 0; at < shared; at += COMPARED_BYTES) {
    const end = Math.min(at + COMPARED_BYTES, shared);
    const one = left.subarray(at, end).toHex();
    const other = right.subarray(at, end).toHex();
    if (one !== other) return one < other ? -1 : 1;
  }
  return Math.sign(left.length - right.length);
}

function clamp(index: number, length: number): number {
  return Math.min(Math.max(Math.trunc(index) || 0, 0), length);
}

function search(bytes: Uint8Array, value: Needle, from: unknown, encoding: unknown, step: 1 | -1): number {
  if (typeof from === "string") return search(bytes, value, undefined, from, step);
  const given = Math.trunc(Number(from));
  const start = Number.isNaN(given) ? (step > 0 ? 0 : bytes.length) : given < 0 ? given + bytes.length : given;
  const codec = codecFor(encoding);
  const needle = typeof value === "string" ? codec.encode(value) : typeof value === "number" ? [value & 255] : value;
  if (typeof value !== "number" && !(needle instanceof Uint8Array)) {
    throw invalidType("value", "a number, a string, a Buffer or a Uint8Array", value);
  }
  const first = needle[0];
  if (first === undefined) return clamp(start, bytes.length);
  const last = bytes.length - needle.length;
  const findByte = step > 0 ? plain.indexOf : plain.lastIndexOf;
  const alignment = codec.name === "utf16le" && typeof value !== "number" ? 2 : 1;
  for (let at = step > 0 ? Math.max(start, 0) : Math.min(start, last); at >= 0; at += step) {
    at = findByte.call(bytes, first, at);
    if (at < 0 || at > last) break;
    let matched = 1;
    while (matched < needle.length && bytes[at + matched] === needle[matched]) matched++;
    if (matched === needle.length && at % alignment === 0) return at;
  }
  return -1;
}

function swap<Bytes extends Uint8Array>(bytes: Bytes, size: number): Bytes {
  if (bytes.length % size !== 0) {
    throw coded(new RangeError(`Buffer size must be a multiple of ${size * 8}-bits`), "ERR_INVALID_BUFFER_SIZE");
  }
  for (let at = 0; at < bytes.length; at += size) bytes.subarray(at, at + size).reverse();
  return bytes;
}

export class BufferInstance extends Uint8Array {
  override toString(encoding?: string, start = 0, end: number = this.length): string {
    const isWhole = start === 0 && end === this.length;
    return codecFor(encoding).decode(
      isWhole ? this : this.subarray(clamp(start, this.length), clamp(end, this.length)),
    );
  }

  toJSON(): { type: "Buffer"; data: number[] } {
    return { type: "Buffer", data: Array.from(this) };
  }

  inspect(): string {
    const shown = this.toString("hex", 0, INSPECT_MAX_BYTES).replace(/..(?!$)/g, "$& ");
    const more = this.length - INSPECT_MAX_BYTES;
    return `<Buffer ${shown}${more > 0 ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : ""}>`;
  }

  override subarray(start = 0, end: number = this.length): BufferInstance {
    const { length } = this;
    const from = clamp(start <= -1 ? Math.trunc(start) + length : start, length);
    const to = clamp(end <= -1 ? Math.trunc(end) + length : end, length);
    return new BufferInstance(this.buffer, this.byteOffset + from, Math.max(to - from, 0));
  }

  /** Unlike that of a `Uint8Array`, this shares the memory. */
  override slice(start?: number, end?: number): BufferInstance {
    return this.subarray(start, end);
  }

  write(text: string, offset: number | string = 0, length?: number | string, encoding?: string): number {
    if (typeof offset === "string" && length === undefined) return this.write(text, 0, undefined, offset);
    if (typeof length === "string") return this.write(text, offset, undefined, length);
    checkString("string", text);
    checkInteger("offset", offset, 0, this.length);
    if (length !== undefined) checkInteger("length", length, 0, this.length);
    const codec = codecFor(encoding);
    const bytes = codec.encode(text);
    let count = Math.min(bytes.length, length ?? this.length, this.length - offset);
    // A character that does not fit is left out whole.
    if (codec.name === "utf16le") count &= ~1;
    if (codec.name === "utf8") while (((bytes[count] ?? 0) & 0xc0) === 0x80) count--;
    this.set(bytes.subarray(0, count), offset);
    return count;
  }

  override fill(
    value: Needle,
    start: number | string = 0,
    end: number | string = this.length,
    encoding?: string,
  ): this {
    if (typeof value === "string") {
      if (typeof start === "string") return this.fill(value, 0, this.length, start);
      if (typeof end === "string") return this.fill(value, start, this.length, end);
    }
    checkInteger("offset", start, 0, MAX_LENGTH);
    checkInteger("end", end, 0, this.length);
    const pattern = typeof value === "string" && value !== "" ? codecFor(encoding).encode(value) : viewOf(value);
    if (!pattern) return super.fill(Number(value), start, end);
    if (start >= end) return this;
    if (pattern.length === 0) throw invalidValue("value", "at least one byte long", value);
    const target = this.subarray(start, end);
    target.set(pattern.subarray(0, target.length));
    for (let filled = pattern.length; filled < target.length; filled *= 2) target.copyWithin(filled, 0, filled);
    return this;
  }

  copy(target: Uint8Array, targetStart = 0, sourceStart = 0, sourceEnd: number = this.length): number {
    checkBytes("target", target);
    if (targetStart < 0) throw outOfRange("targetStart", ">= 0", targetStart);
    if (sourceStart < 0 || sourceStart > this.length) {
      throw outOfRange("sourceStart", `>= 0 and <= ${this.length}`, sourceStart);
    }
    if (sourceEnd < 0) throw outOfRange("sourceEnd", ">= 0", sourceEnd);
    const at = clamp(targetStart, target.length);
    const source = this.subarray(sourceStart, sourceEnd).subarray(0, target.length - at);
    target.set(source, at);
    return source.length;
  }

  equals(other: Uint8Array): boolean {
    checkBytes("otherBuffer", other);
    return this.length === other.length && compareBytes(this, other) === 0;
  }

  compare(target: Uint8Array, targetStart = 0, targetEnd?: number, sourceStart = 0, sourceEnd?: number): number {
    checkBytes("target", target);
    checkInteger("targetStart", targetStart, 0, MAX_LENGTH);
    checkInteger("targetEnd", targetEnd ?? 0, 0, target.length);
    checkInteger("sourceStart", sourceStart, 0, MAX_LENGTH);
    checkInteger("sourceEnd", sourceEnd ?? 0, 0, this.length);
    return compareBytes(this.subarray(sourceStart, sourceEnd), target.subarray(targetStart, targetEnd));
  }

  override indexOf(value: Needle, from?: number | string, encoding?: string): number {
    return search(this, value, from, encoding, 1);
  }

  override lastIndexOf(value: Needle, from?: number | string, encoding?: string): number {
    return search(this, value, from, encoding, -1);
  }

  override includes(value: Needle, from?: number | string, encoding?: string): boolean {
    return search(this, value, from, encoding, 1) >= 0;
  }

  swap16(): this {
    return swap(this, 2);
  }

  swap32(): this {
    return swap(this, 4);
  }

  swap64(): this {
    return swap(this, 8);
  }
}

const { prototype } = BufferInstance;
Object.assign(prototype, numberMethods, {
  toLocaleString: prototype.toString,
  [Symbol.for("nodejs.util.inspect.custom")]: prototype.inspect,
});

// These are not documented, but packages such as protobufjs and busboy call them for speed.
for (const encoding of ["utf8", "ucs2", "latin1", "ascii", "base64", "base64url", "hex"]) {
  Object.assign(prototype, {
    [`${encoding}Slice`](this: BufferInstance, start?: number, end?: number): string {
      return prototype.toString.call(this, encoding, start, end);
    },
    [`${encoding}Write`](this: BufferInstance, text: string, offset?: number, length?: number): number {
      return prototype.write.call(this, text, offset, length && Math.min(length, this.length), encoding);
    },
  });
}
