/** `crypto.subtle`. Each method does its work during the call, so its promise settles alike in every replay. */

import { digest } from "stepwell:engine/crypto";
import {
  type Algorithm,
  bytesOf,
  failingAs,
  hashNamed,
  nativeName,
  type Params,
  paramsOf,
  refuse,
  required,
} from "./algorithm.ts";
import { ASYMMETRIC } from "./asymmetric.ts";
import type { Bytes } from "./bytes.ts";
import { type CryptoKey, checkInternal, type INTERNAL, type KeyState, stateOf, type Usage } from "./crypto-key.ts";
import type { Jwk } from "./jwk.ts";
import { SYMMETRIC } from "./symmetric.ts";
import { exportTo, formatOf, generate, importFrom, type KeyPair, usagesOf } from "./transfer.ts";

const ALGORITHMS = new Map<string, Algorithm>(
  [...SYMMETRIC, ...ASYMMETRIC].map((algorithm) => [algorithm.name.toUpperCase(), algorithm]),
);

/** Finds the algorithm, which must have one of the `operations`. */
function find(identifier: unknown, ...operations: (keyof Algorithm)[]): [Algorithm, Params] {
  const params = paramsOf(identifier);
  const name = `${required(params, "name")}`;
  const suits = (algorithm: Algorithm): boolean => operations.some((operation) => operation in algorithm);
  const found = ALGORITHMS.get(name.toUpperCase());
  if (found && suits(found)) return [found, params];
  const others = [...ALGORITHMS.values()].filter(suits).map((algorithm) => algorithm.name);
  return refuse("NotSupportedError", `The algorithm ${name} is not supported here. Use ${others.join(", ")}.`);
}

function keyOf(value: unknown): KeyState {
  const key = stateOf(value);
  if (!key) throw new TypeError("The key must be a CryptoKey. Make one with crypto.subtle.importKey.");
  return key;
}

function keyFor(algorithm: Algorithm, usage: Usage, value: unknown): KeyState {
  const key = keyOf(value);
  const { name } = key.algorithm;
  if (name !== algorithm.name) refuse("InvalidAccessError", `The key is for ${name}, not ${algorithm.name}`);
  if (!key.usages.includes(usage)) refuse("InvalidAccessError", `The key's usages do not include "${usage}"`);
  return key;
}

type Transformation = "encrypt" | "decrypt" | "sign" | "wrapKey" | "unwrapKey";

/** An algorithm that has no operation for `usage` may use its `fallback`. */
function transform(identifier: unknown, key: unknown, data: unknown, usage: Transformation, fallback = usage): Bytes {
  const bytes = bytesOf(data, "The data");
  const [algorithm, params] = find(identifier, usage, fallback);
  const state = keyFor(algorithm, usage, key);
  return failingAs("OperationError", () => (algorithm[usage] ?? algorithm[fallback])?.(params, state, bytes)) as Bytes;
}

function derive(identifier: unknown, key: unknown, usage: Usage, length: number | null): Bytes {
  const [algorithm, params] = find(identifier, "deriveBits");
  const state = keyFor(algorithm, usage, key);
  return failingAs("OperationError", () => algorithm.deriveBits?.(params, state, length)) as Bytes;
}

function exportKey(format: unknown, key: unknown): ArrayBuffer | Jwk {
  const state = keyOf(key);
  return exportTo(formatOf(format), state, find(state.algorithm.name, "importKey")[0]);
}

function importKey(
  format: unknown,
  data: unknown,
  identifier: unknown,
  extractable: unknown,
  usages: unknown,
): CryptoKey {
  return importFrom(formatOf(format), data, ...find(identifier, "importKey"), Boolean(extractable), usagesOf(usages));
}

function parseJwk(bytes: Bytes): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return refuse("DataError", "The unwrapped key is not JSON");
  }
}

export class SubtleCrypto {
  constructor(token: typeof INTERNAL) {
    checkInternal(token);
  }

  async digest(algorithm: unknown, data: unknown): Promise<ArrayBuffer> {
    const bytes = bytesOf(data, "The data");
    return digest(nativeName(hashNamed(algorithm)), bytes).buffer;
  }

  async encrypt(algorithm: unknown, key: unknown, data: unknown): Promise<ArrayBuffer> {
    return transform(algorithm, key, data, "encrypt").buffer;
  }

  async decrypt(algorithm: unknown, key: unknown, data: unknown): Promise<ArrayBuffer> {
    return transform(algorithm, key, data, "decrypt").buffer;
  }

  async sign(algorithm: unknown, key: unknown, data: unknown): Promise<ArrayBuffer> {
    return transform(algorithm, key, data, "sign").buffer;
  }

  async verify(identifier: unknown, key: unknown, signature: unknown, data: unknown): Promise<boolean> {
    const signatureBytes = bytesOf(signature, "The signature");
    const bytes = bytesOf(data, "The data");
    const [algorithm, params] = find(identifier, "verify");
    const state = keyFor(algorithm, "verify", key);
    return failingAs("OperationError", () => algorithm.verify?.(params, state, bytes, signatureBytes) === true);
  }

  async generateKey(algorithm: unknown, extractable: unknown, usages: unknown): Promise<CryptoKey | KeyPair> {
    return generate(...find(algorithm, "generateKey"), Boolean(extractable), usagesOf(usages));
  }

  async importKey(
    format: unknown,
    data: unknown,
    algorithm: unknown,
    extractable: unknown,
    usages: unknown,
  ): Promise<CryptoKey> {
    return importKey(format, data, algorithm, extractable, usages);
  }

  async exportKey(format: unknown, key: unknown): Promise<ArrayBuffer | Jwk> {
    return exportKey(format, key);
  }

  async deriveBits(algorithm: unknown, key: unknown, length: unknown = null): Promise<ArrayBuffer> {
    if (length !== null && !(Number(length) >= 0 && Number(length) < 2 ** 32)) {
      throw new TypeError(`The length must be a number of bits, not ${length}`);
    }
    return derive(algorithm, key, "deriveBits", length === null ? null : Math.trunc(Number(length))).buffer;
  }

  async deriveKey(
    algorithm: unknown,
    key: unknown,
    derivedType: unknown,
    extractable: unknown,
    usages: unknown,
  ): Promise<CryptoKey> {
    const [derived, params] = find(derivedType, "keyLength");
    const bytes = derive(algorithm, key, "deriveKey", derived.keyLength?.(params) ?? null);
    return importKey("raw", bytes, derivedType, extractable, usages);
  }

  async wrapKey(format: unknown, key: unknown, wrappingKey: unknown, algorithm: unknown): Promise<ArrayBuffer> {
    const exported = exportKey(format, key);
    let data: unknown = exported;
    if (!(exported instanceof ArrayBuffer)) {
      // AES-KW takes whole blocks of 8 bytes, and the standard lets JSON be padded to suit it.
      const json = JSON.stringify(exported);
      const block = keyOf(wrappingKey).algorithm.name === "AES-KW" ? 8 : 1;
      data = new TextEncoder().encode(json.padEnd(Math.ceil(json.length / block) * block));
    }
    return transform(algorithm, wrappingKey, data, "wrapKey", "encrypt").buffer;
  }

  async unwrapKey(
    format: unknown,
    wrapped: unknown,
    unwrappingKey: unknown,
    algorithm: unknown,
    keyType: unknown,
    extractable: unknown,
    usages: unknown,
  ): Promise<CryptoKey> {
    const bytes = transform(algorithm, unwrappingKey, wrapped, "unwrapKey", "decrypt");
    return importKey(format, formatOf(format) === "jwk" ? parseJwk(bytes) : bytes, keyType, extractable, usages);
  }
}
