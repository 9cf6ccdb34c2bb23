/** The encodings of `Buffer`. The engine has no JIT, so each uses native code where there is some. */

import { decodeLatin1, decodeUtf8, encodeUtf8, utf8Length } from "stepwell:engine/web";
import { coded } from "./errors.ts";

export interface Codec {
  readonly name: "utf8" | "utf16le" | "latin1" | "ascii" | "base64" | "base64url" | "hex";
  encode(text: string): Uint8Array;
  decode(bytes: Uint8Array): string;
}

/** Well below the engine's limit on the arguments of a call. */
const UNITS_PER_CALL = 8192;

function fromCodeUnits(units: Uint16Array): string {
  const parts: string[] = [];
  for (let at = 0; at < units.length; at += UNITS_PER_CALL) {
    parts.push(Reflect.apply(String.fromCharCode, undefined, units.subarray(at, at + UNITS_PER_CALL)));
  }
  return parts.join("");
}

function toCodeUnits<Units extends Uint8Array | Uint16Array>(text: string, units: Units): Units {
  for (let at = 0; at < text.length; at++) units[at] = text.charCodeAt(at);
  return units;
}

function encodeLatin1(text: string): Uint8Array {
  const bytes = encodeUtf8(text);
  return bytes.length === text.length ? bytes : toCodeUnits(text, new Uint8Array(text.length));
}

export function isAscii(bytes: Uint8Array): boolean {
  return utf8Length(decodeLatin1(bytes)) === bytes.length;
}

/** Node.js drops the high bit of each byte. */
function decodeAscii(bytes: Uint8Array): string {
  return decodeLatin1(isAscii(bytes) ? bytes : bytes.map((byte) => byte & 0x7f));
}

/** Node.js takes both alphabets, skips other characters, and stops at the padding. */
function fromBase64(text: string): Uint8Array {
  try {
    return Uint8Array.fromBase64(text, { alphabet: text.includes("-") || text.includes("_") ? "base64url" : "base64" });
  } catch {
    const [beforePadding = ""] = text.split("=", 1);
    const digits = beforePadding
      .replaceAll("-", "+")
      .replaceAll("_", "/")
      .replace(/[^A-Za-z0-9+/]+/g, "");
    return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
  }
}

/** Node.js stops at the first pair that is not hexadecimal. */
function fromHex(text: string): Uint8Array {
  try {
    return Uint8Array.fromHex(text);
  } catch {
    const invalid = text.search(/[^0-9a-f]/i);
    return Uint8Array.fromHex(text.slice(0, (invalid < 0 ? text.length : invalid) & ~1));
  }
}

export const utf8: Codec = { name: "utf8", encode: encodeUtf8, decode: decodeUtf8 };
const latin1: Codec = { name: "latin1", encode: encodeLatin1, decode: decodeLatin1 };
const utf16le: Codec = {
  name: "utf16le",
  encode: (text) => new Uint8Array(toCodeUnits(text, new Uint16Array(text.length)).buffer),
  // The copy is aligned, as a `Uint16Array` must be.
  decode: (bytes) => fromCodeUnits(new Uint16Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 1)),
};

const CODECS = new Map<string, Codec>(
  Object.entries({
    utf8,
    "utf-8": utf8,
    utf16le,
    "utf-16le": utf16le,
    ucs2: utf16le,
    "ucs-2": utf16le,
    latin1,
    binary: latin1,
    ascii: { name: "ascii", encode: encodeLatin1, decode: decodeAscii },
    base64: { name: "base64", encode: fromBase64, decode: (bytes) => bytes.toBase64() },
    base64url: {
      name: "base64url",
      encode: fromBase64,
      decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }),
    },
    hex: { name: "hex", encode: fromHex, decode: (bytes) => bytes.toHex() },
  } satisfies Record<string, Codec>),
);

export function findCodec(encoding: unknown): Codec | undefined {
  return CODECS.get(encoding as string) ?? CODECS.get(String(encoding).toLowerCase());
}

/** UTF-8 unless an encoding is given. */
export function codecFor(encoding: unknown): Codec {
  const codec = encoding ? findCodec(encoding) : utf8;
  if (!codec) throw coded(new TypeError(`Unknown encoding: ${encoding}`), "ERR_UNKNOWN_ENCODING");
  return codec;
}
