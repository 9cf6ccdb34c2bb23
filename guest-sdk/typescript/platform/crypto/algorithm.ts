/** What an algorithm of WebCrypto provides, and how it reads its parameters. */

import { type Bytes, viewOf } from "./bytes.ts";
import type { KeyState, Material, Usage } from "./crypto-key.ts";
import type { Jwk } from "./jwk.ts";

export type Params = Record<string, unknown>;
export type Format = "raw" | "spki" | "pkcs8" | "jwk";

/** `SubtleCrypto` has checked that a key belongs to the algorithm and may be used so, before it calls one of these. */
export interface Algorithm<M extends Material = Material> {
  name: string;
  usages: Partial<Record<Material["type"], Usage[]>>;
  /** For a pair, this returns the private key. */
  generateKey?(params: Params): M;
  importKey(params: Params, format: Format, data: Uint8Array | Jwk): M;
  /** The `alg` of a key's JWK. A JWK that is imported may have any of these, and one that is exported has the first. */
  jwkNames?(key: M): string[];
  /** How many bits `deriveKey` needs for a key of this algorithm. With `null` it takes all that there are. */
  keyLength?(params: Params): number | null;
  encrypt?(params: Params, key: M, data: Uint8Array): Bytes;
  decrypt?(params: Params, key: M, data: Uint8Array): Bytes;
  wrapKey?(params: Params, key: M, data: Uint8Array): Bytes;
  unwrapKey?(params: Params, key: M, data: Uint8Array): Bytes;
  sign?(params: Params, key: M, data: Uint8Array): Bytes;
  verify?(params: Params, key: M, data: Uint8Array, signature: Uint8Array): boolean;
  deriveBits?(params: Params, key: M, length: number | null): Bytes;
}

type ErrorName = "DataError" | "InvalidAccessError" | "NotSupportedError" | "OperationError" | "SyntaxError";

export function refuse(name: ErrorName, message: string): never {
  throw new DOMException(message, name);
}

/** Gives a failure of the native code the name that the standard asks for. */
export function failingAs<T>(name: ErrorName, work: () => T): T {
  try {
    return work();
  } catch (error) {
    const { code, message } = error as Error & { code?: unknown };
    if (typeof code !== "string") throw error;
    return refuse(code === "ERR_CRYPTO_UNSUPPORTED_OPERATION" ? "NotSupportedError" : name, message);
  }
}

export function paramsOf(identifier: unknown): Params {
  return typeof identifier === "object" && identifier !== null ? (identifier as Params) : { name: `${identifier}` };
}

export function required(params: Params, member: string): unknown {
  const value = params[member];
  if (value === undefined) throw new TypeError(`The algorithm needs the member "${member}"`);
  return value;
}

export function bytesOf(value: unknown, what: string): Uint8Array {
  const bytes = viewOf(value);
  if (!bytes) throw new TypeError(`${what} must be an ArrayBuffer, a typed array or a DataView`);
  return bytes;
}

export function bytesMember(params: Params, member: string, fallback?: Uint8Array): Uint8Array {
  if (fallback && params[member] === undefined) return fallback;
  return bytesOf(required(params, member), `The algorithm's "${member}"`);
}

export function integerMember(params: Params, member: string, most = 2 ** 32 - 1): number {
  const value = Math.trunc(Number(required(params, member)));
  if (!(value >= 0 && value <= most)) throw new TypeError(`The algorithm's "${member}" must be from 0 to ${most}`);
  return value;
}

/** MD5 is not in the standard, but handlers have always had it. */
const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512", "MD5"];

export function hashNamed(identifier: unknown): { name: string } {
  const given = `${required(paramsOf(identifier), "name")}`;
  const name = given.toUpperCase();
  if (!HASHES.includes(name))
    refuse("NotSupportedError", `The hash ${given} is not supported. Use ${HASHES.join(", ")}.`);
  return { name };
}

export function hashMember(params: Params): { name: string } {
  return hashNamed(required(params, "hash"));
}

export function nativeName(hash: KeyState["algorithm"]["hash"]): string {
  return hash?.name.replace("-", "").toLowerCase() ?? "";
}

/** The end of a JWK's `alg`, such as the 256 of HS256. */
export function hashSuffix({ algorithm }: Material): string {
  return algorithm.hash?.name.replace("SHA-", "") ?? "";
}

/** The first `length` bits. The unused bits of the last byte are zero. */
export function firstBits(bytes: Uint8Array, length: number): Bytes {
  const kept = new Uint8Array(bytes.subarray(0, Math.ceil(length / 8)));
  if (length % 8 !== 0) kept[kept.length - 1] = (kept.at(-1) ?? 0) & (0xff00 >> (length % 8));
  return kept;
}
