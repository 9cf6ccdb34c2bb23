/** The arguments and results that the functions of `node:crypto` have in common. */

import { viewOf } from "../../crypto/bytes.ts";
import { asBuffer, type Buffer } from "../internal/buffer-class.ts";
import { findCodec, utf8 } from "../internal/encodings.ts";
import { checkFunction, checkString, coded, invalidType, invalidValue } from "../internal/errors.ts";
import { unsupportedError } from "../unsupported.ts";

export const MAX_INT32 = 2 ** 31 - 1;

export type Options = Record<string, unknown>;
export type Callback<T> = (error: unknown, value?: T) => void;

export function bytesOf(name: string, value: unknown, encoding?: unknown): Uint8Array {
  const bytes =
    typeof value === "string" ? ((encoding ? findCodec(encoding) : undefined) ?? utf8).encode(value) : viewOf(value);
  if (!bytes) throw invalidType(name, "of type string or an instance of Buffer, TypedArray, or DataView", value);
  return bytes;
}

/** The argument of an `update`. Decoding would drop an odd last digit of hexadecimal text, and leave it unsigned. */
export function dataOf(data: unknown, encoding: unknown): Uint8Array {
  if (typeof data === "string" && data.length % 2 === 1 && findCodec(encoding)?.name === "hex") {
    throw invalidValue("data", "an even number of hexadecimal digits", data.length);
  }
  return bytesOf("data", data, encoding);
}

/** Text if `encoding` names an encoding, and otherwise a `Buffer`. */
export function output(bytes: Uint8Array, encoding?: unknown): Buffer | string {
  const codec = encoding ? findCodec(encoding) : undefined;
  return codec ? codec.decode(bytes) : asBuffer(bytes);
}

export function optionsOf(name: string, value: unknown): Options {
  if (typeof value !== "object" || value === null) throw invalidType(name, "of type object", value);
  return value as Options;
}

/** Does the work now, and calls back in a microtask, because a timer in handler code would be a durable sleep. */
export function callBack<T>(callback: unknown, work: () => T): undefined {
  checkFunction("callback", callback);
  const done = callback as Callback<T>;
  try {
    const value = work();
    queueMicrotask(() => done(null, value));
  } catch (error) {
    queueMicrotask(() => done(error));
  }
}

export type Done = (error?: unknown, chunk?: unknown) => void;

/** Ends a step of a stream with what `work` returns or throws. */
export function settle(done: Done, work: () => unknown): void {
  let chunk: unknown;
  try {
    chunk = work();
  } catch (error) {
    done(error);
    return;
  }
  done(null, chunk);
}

export function invalidState(operation: string): Error {
  return coded(new Error(`Invalid state for operation ${operation}`), "ERR_CRYPTO_INVALID_STATE");
}

export const HASHES =
  "md5 sha1 sha224 sha256 sha3-224 sha3-256 sha3-384 sha3-512 sha384 sha512 sha512-224 sha512-256".split(" ");

/** OpenSSL has several names for each hash, such as "SHA-256", "RSA-SHA256" and "sha256WithRSAEncryption". */
export function hashName(argument: string, given: unknown): string {
  checkString(argument, given);
  if (HASHES.includes(given)) return given;
  const name = given
    .toLowerCase()
    .replace(/^(rsa-|ssl3-|id-rsassa-pkcs1-v1_5-with-)|withrsaencryption$/, "")
    .replace(/^sha2?-/, "sha")
    .replace("/", "-");
  if (HASHES.includes(name)) return name;
  throw unsupportedError(`The digest "${given}"`, `use one of ${HASHES.join(", ")}`);
}
