import * as native from "stepwell:engine/crypto";
import { asBuffer, type Buffer } from "../internal/buffer-class.ts";
import { checkInteger, coded, invalidType, invalidValue } from "../internal/errors.ts";
import { Writable } from "../stream.ts";
import { unsupportedError } from "../unsupported.ts";
import {
  bytesOf,
  callBack,
  type Done,
  hashName,
  invalidState,
  MAX_INT32,
  type Options,
  output,
  settle,
} from "./arguments.ts";
import { constants } from "./constants.ts";
import { feed } from "./hash.ts";
import type { Visibility } from "./key-encoding.ts";
import { asymmetricKey, keyOptions } from "./key-object.ts";

type Job = Parameters<typeof native.sign>;

function jobForDigest(key: native.Key, options: Options, hash: string, digest: Uint8Array): Job {
  const {
    padding = constants.RSA_PKCS1_PADDING,
    saltLength = constants.RSA_PSS_SALTLEN_AUTO,
    dsaEncoding = "der",
  } = options;
  const kind = native.keyKind(key);
  if (kind === "Ed25519") {
    const message = "An Ed25519 key takes no digest. Use crypto.sign or crypto.verify, with null as the algorithm.";
    throw coded(new Error(message), "ERR_CRYPTO_UNSUPPORTED_OPERATION");
  }
  if (dsaEncoding !== "der" && dsaEncoding !== "ieee-p1363")
    throw invalidValue("options.dsaEncoding", '"der" or "ieee-p1363"', dsaEncoding);
  if (kind !== "RSA") return [key, dsaEncoding === "der" ? "der" : "plain", hash, undefined, digest];
  if (padding === constants.RSA_PKCS1_PADDING) return [key, "pkcs1", hash, undefined, digest];
  if (padding !== constants.RSA_PKCS1_PSS_PADDING) {
    throw unsupportedError(`The padding ${padding} for a signature`, "use RSA_PKCS1_PADDING or RSA_PKCS1_PSS_PADDING");
  }
  checkInteger("options.saltLength", saltLength, constants.RSA_PSS_SALTLEN_AUTO, MAX_INT32);
  if (saltLength === constants.RSA_PSS_SALTLEN_AUTO) return [key, "pss", hash, undefined, digest];
  return [key, "pss", hash, saltLength === constants.RSA_PSS_SALTLEN_DIGEST ? digest.length : saltLength, digest];
}

function jobForMessage(algorithm: unknown, data: unknown, given: unknown, visibility: Visibility): Job {
  const message = bytesOf("data", data);
  const key = asymmetricKey(given, visibility);
  const isDefault = algorithm === null || algorithm === undefined;
  if (isDefault && native.keyKind(key) === "Ed25519") return [key, "plain", "", undefined, message];
  const hash = isDefault ? "sha256" : hashName("algorithm", algorithm);
  return jobForDigest(key, keyOptions(given), hash, native.digest(hash, message));
}

export function sign(algorithm: unknown, data: unknown, key: unknown, callback?: unknown): Buffer | undefined {
  const job = jobForMessage(algorithm, data, key, "private");
  const work = (): Buffer => asBuffer(native.sign(...job));
  return callback === undefined ? work() : callBack(callback, work);
}

export function verify(
  algorithm: unknown,
  data: unknown,
  key: unknown,
  signature: unknown,
  callback?: unknown,
): boolean | undefined {
  if (typeof signature === "string")
    throw invalidType("signature", "an instance of Buffer, TypedArray, or DataView", signature);
  const job = [...jobForMessage(algorithm, data, key, "public"), bytesOf("signature", signature)] as const;
  const work = (): boolean => native.verify(...job);
  return callback === undefined ? work() : callBack(callback, work);
}

const FINISH = Symbol("finish");

abstract class Signer extends Writable {
  readonly #hash: string;
  #state: native.HashState | undefined;

  constructor(algorithm: unknown, options?: Options) {
    super(options);
    this.#hash = hashName("algorithm", algorithm);
    this.#state = native.hashStart(this.#hash);
  }

  update(data: unknown, encoding?: unknown): this {
    if (!this.#state) throw invalidState("update");
    feed(this.#state, data, encoding);
    return this;
  }

  override _write(chunk: unknown, encoding: string, done: Done): void {
    settle(done, () => void this.update(chunk, encoding));
  }

  [FINISH](given: unknown, visibility: Visibility): Job {
    const key = asymmetricKey(given, visibility);
    if (!this.#state) throw invalidState(visibility === "private" ? "sign" : "verify");
    const digest = native.hashFinish(this.#state);
    this.#state = undefined;
    return jobForDigest(key, keyOptions(given), this.#hash, digest);
  }
}

export class Sign extends Signer {
  sign(key: unknown, encoding?: unknown): Buffer | string {
    if (!key) throw coded(new Error("No key provided to sign"), "ERR_CRYPTO_SIGN_KEY_REQUIRED");
    return output(native.sign(...this[FINISH](key, "private")), encoding);
  }
}

export class Verify extends Signer {
  verify(key: unknown, signature: unknown, encoding?: unknown): boolean {
    return native.verify(...this[FINISH](key, "public"), bytesOf("signature", signature, encoding));
  }
}

export function createSign(algorithm: unknown, options?: Options): Sign {
  return new Sign(algorithm, options);
}

export function createVerify(algorithm: unknown, options?: Options): Verify {
  return new Verify(algorithm, options);
}
