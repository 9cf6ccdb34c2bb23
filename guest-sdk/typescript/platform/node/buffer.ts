import { asBuffer, Buffer } from "./internal/buffer-class.ts";
import { INSPECT_MAX_BYTES, MAX_LENGTH } from "./internal/buffer-instance.ts";
import { isAscii as hasOnlyAscii, utf8 } from "./internal/encodings.ts";
import { invalidType } from "./internal/errors.ts";

export { Buffer, INSPECT_MAX_BYTES };
export const { atob, btoa, Blob, File } = globalThis;
export const kMaxLength = MAX_LENGTH;
export const kStringMaxLength = 2 ** 30 - 1;
export const constants = { MAX_LENGTH, MAX_STRING_LENGTH: kStringMaxLength };

export function SlowBuffer(size: number): Buffer {
  return Buffer.alloc(size);
}

function bytesOf(input: ArrayBuffer | ArrayBufferView): Buffer {
  if (input instanceof ArrayBuffer) return Buffer.from(input);
  if (ArrayBuffer.isView(input)) return asBuffer(input);
  throw invalidType("input", "an instance of ArrayBuffer, Buffer or TypedArray", input);
}

export function isUtf8(input: ArrayBuffer | ArrayBufferView): boolean {
  const bytes = bytesOf(input);
  return bytes.equals(utf8.encode(utf8.decode(bytes)));
}

export function isAscii(input: ArrayBuffer | ArrayBufferView): boolean {
  return hasOnlyAscii(bytesOf(input));
}

export default {
  Buffer,
  SlowBuffer,
  Blob,
  File,
  atob,
  btoa,
  isUtf8,
  isAscii,
  constants,
  kMaxLength,
  kStringMaxLength,
  INSPECT_MAX_BYTES,
};
