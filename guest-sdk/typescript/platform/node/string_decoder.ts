import { asBuffer, Buffer } from "./internal/buffer-class.ts";
import { type Codec, codecFor } from "./internal/encodings.ts";
import { invalidType } from "./internal/errors.ts";

export interface StringDecoder {
  encoding: Codec["name"];
  write(chunk: string | ArrayBufferView): string;
  end(chunk?: string | ArrayBufferView): string;
}

const HELD = Symbol("held");
type State = StringDecoder & { [HELD]: Buffer };

/** How many bytes at the end belong to a character, or a group of base64, that the next chunk completes. */
function incompleteBytes(bytes: Uint8Array, encoding: Codec["name"]): number {
  if (encoding === "base64" || encoding === "base64url") return bytes.length % 3;
  if (encoding === "utf16le") {
    const odd = bytes.length % 2;
    const endsInHighSurrogate = ((bytes[bytes.length - odd - 1] ?? 0) & 0xfc) === 0xd8;
    return endsInHighSurrogate ? odd + 2 : odd;
  }
  if (encoding !== "utf8") return 0;
  for (let count = 1; count <= 3; count++) {
    const byte = bytes[bytes.length - count] ?? 0;
    if ((byte & 0xc0) === 0x80) continue;
    const needed = byte >= 0xf8 ? 1 : byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;
    return needed > count ? count : 0;
  }
  return 0;
}

// Not a class, since iconv-lite extends it with `StringDecoder.call(this)`.
export const StringDecoder = function StringDecoder(this: State, encoding?: string): void {
  this.encoding = codecFor(encoding).name;
  this[HELD] = Buffer.alloc(0);
} as unknown as new (
  encoding?: string,
) => StringDecoder;

Object.assign(StringDecoder.prototype, {
  write(this: State, chunk: string | ArrayBufferView): string {
    if (typeof chunk === "string") return chunk;
    if (!ArrayBuffer.isView(chunk)) throw invalidType("buf", "an instance of Buffer, TypedArray or DataView", chunk);
    const bytes = this[HELD].length > 0 ? Buffer.concat([this[HELD], asBuffer(chunk)]) : asBuffer(chunk);
    const complete = bytes.length - incompleteBytes(bytes, this.encoding);
    this[HELD] = Buffer.from(bytes.subarray(complete));
    return bytes.toString(this.encoding, 0, complete);
  },
  end(this: State, chunk?: string | ArrayBufferView): string {
    const text = (chunk === undefined ? "" : this.write(chunk)) + this[HELD].toString(this.encoding);
    this[HELD] = Buffer.alloc(0);
    return text;
  },
});

export default { StringDecoder };
