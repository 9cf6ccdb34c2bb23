/** PBKDF2, HKDF and scrypt. Each checks its arguments first, so that both of its forms throw for a bad one. */

import * as native from "stepwell:engine/crypto";
import { asBuffer, type Buffer } from "../internal/buffer-class.ts";
import { checkInteger, coded } from "../internal/errors.ts";
import { bytesOf, callBack, hashName, MAX_INT32, type Options } from "./arguments.ts";
import { secretBytes } from "./key-object.ts";

function preparePbkdf2([password, salt, iterations, length, digest]: unknown[]): () => Buffer {
  const hash = hashName("digest", digest);
  const inputs = [bytesOf("password", password), bytesOf("salt", salt)] as const;
  checkInteger("iterations", iterations, 1, MAX_INT32);
  checkInteger("keylen", length, 0, MAX_INT32);
  return () => asBuffer(native.pbkdf2(hash, ...inputs, iterations, length));
}

function prepareHkdf([digest, key, salt, info, length]: unknown[]): () => ArrayBuffer {
  const hash = hashName("digest", digest);
  const inputs = [secretBytes("ikm", key), bytesOf("salt", salt), bytesOf("info", info)] as const;
  checkInteger("length", length, 0, MAX_INT32);
  return () => native.hkdf(hash, ...inputs, length).buffer;
}

/** Zero stands for the default, as in Node.js. */
function scryptOption(options: Options, names: string[], fallback: number): number {
  const given = names.filter((name) => options[name] !== undefined);
  if (given.length > 1)
    throw coded(new Error(`Give only one of ${names.join(" and ")}`), "ERR_CRYPTO_SCRYPT_INVALID_PARAMETER");
  const [name] = given;
  if (name === undefined) return fallback;
  const value = options[name];
  checkInteger(name, value, 0, name === "maxmem" ? Number.MAX_SAFE_INTEGER : 2 ** 32 - 1);
  return value || fallback;
}

function prepareScrypt([password, salt, length, given]: unknown[]): () => Buffer {
  const inputs = [bytesOf("password", password), bytesOf("salt", salt)] as const;
  checkInteger("keylen", length, 0, MAX_INT32);
  const options = (given ?? {}) as Options;
  const cost = scryptOption(options, ["N", "cost"], 16384);
  const r = scryptOption(options, ["r", "blockSize"], 8);
  const p = scryptOption(options, ["p", "parallelization"], 1);
  const invalid = (reason: string): Error =>
    coded(new RangeError(`Invalid scrypt params: ${reason}`), "ERR_CRYPTO_INVALID_SCRYPT_PARAMS");
  const logCost = 31 - Math.clz32(cost);
  if (cost < 2 || 2 ** logCost !== cost || logCost >= 16 * r)
    throw invalid("N must be a power of 2, from 2 and below 2^(16r)");
  const memory = 128 * r * (cost + p + 2);
  if (memory > scryptOption(options, ["maxmem"], 32 * 1024 * 1024))
    throw invalid(`memory limit exceeded. Set maxmem to ${memory}.`);
  return () => asBuffer(native.scrypt(...inputs, logCost, r, p, length));
}

export const pbkdf2Sync = (...values: unknown[]): Buffer => preparePbkdf2(values)();
export const hkdfSync = (...values: unknown[]): ArrayBuffer => prepareHkdf(values)();
export const scryptSync = (...values: unknown[]): Buffer => prepareScrypt(values)();
export const pbkdf2 = (...values: unknown[]): void => callBack(values[5], preparePbkdf2(values));
export const hkdf = (...values: unknown[]): void => callBack(values[5], prepareHkdf(values));
export const scrypt = (...values: unknown[]): void => callBack(values.at(-1), prepareScrypt(values.slice(0, -1)));
