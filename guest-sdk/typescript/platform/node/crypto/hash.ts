import * as native from "stepwell:engine/crypto";
import { NO_BYTES } from "../../crypto/bytes.ts";
import type { Buffer } from "../internal/buffer-class.ts";
import { coded, invalidValue } from "../internal/errors.ts";
import { Transform } from "../stream.ts";
import { bytesOf, type Done, dataOf, hashName, type Options, output, settle } from "./arguments.ts";
import { secretBytes } from "./key-object.ts";

export function feed(state: native.HashState, data: unknown, encoding: unknown): void {
  if (typeof data === "string" && (encoding === undefined || encoding === "utf8")) native.hashText(state, data);
  else native.hashBytes(state, dataOf(data, encoding));
}

function finalized(): Error {
  return coded(new Error("Digest already called"), "ERR_CRYPTO_HASH_FINALIZED");
}

const STATE = Symbol("state");

abstract class Digester extends Transform {
  [STATE]: native.HashState | undefined;

  update(data: unknown, encoding?: unknown): this {
    if (!this[STATE]) throw finalized();
    feed(this[STATE], data, encoding);
    return this;
  }

  digest(encoding?: unknown): Buffer | string {
    if (!this[STATE]) throw finalized();
    const result = native.hashFinish(this[STATE]);
    this[STATE] = undefined;
    return output(result, encoding);
  }

  override _transform(chunk: unknown, encoding: string, done: Done): void {
    settle(done, () => void this.update(chunk, encoding));
  }

  /** `digest` still works after the stream has ended, which is how a pipeline's hash is read. */
  override _flush(done: Done): void {
    done(null, this[STATE] && output(native.hashFinish(this[STATE])));
  }
}

export class Hash extends Digester {
  constructor(algorithm: unknown, options?: Options) {
    super(options);
    const original = algorithm instanceof Hash ? algorithm[STATE] : undefined;
    const state = original ? native.hashCopy(original) : native.hashStart(hashName("algorithm", algorithm));
    if (options?.outputLength !== undefined && options.outputLength !== native.hashFinish(state).length) {
      const message = "outputLength cannot be chosen for this digest. Cut the result to the length that you need.";
      throw coded(new Error(message), "ERR_OSSL_EVP_NOT_XOF_OR_INVALID_LENGTH");
    }
    this[STATE] = state;
  }

  copy(options?: Options): Hash {
    if (!this[STATE]) throw finalized();
    return new Hash(this, options);
  }
}

export class Hmac extends Digester {
  constructor(algorithm: unknown, key: unknown, options?: Options) {
    super(options);
    this[STATE] = native.hashStart(hashName("hmac", algorithm), secretBytes("key", key, options?.encoding));
  }

  /** A second call returns nothing, as in Node.js. */
  override digest(encoding?: unknown): Buffer | string {
    return this[STATE] ? super.digest(encoding) : output(NO_BYTES, encoding);
  }
}

export function createHash(algorithm: unknown, options?: Options): Hash {
  return new Hash(algorithm, options);
}

export function createHmac(algorithm: unknown, key: unknown, options?: Options): Hmac {
  return new Hmac(algorithm, key, options);
}

export function hash(algorithm: unknown, data: unknown, encoding: unknown = "hex"): Buffer | string {
  const result = output(native.digest(hashName("algorithm", algorithm), bytesOf("input", data)), encoding);
  if (typeof result === "string" || encoding === "buffer") return result;
  throw invalidValue("outputEncoding", 'an encoding or "buffer"', encoding);
}
