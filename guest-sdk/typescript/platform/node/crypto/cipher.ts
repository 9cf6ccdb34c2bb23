/** `createCipheriv` and `createDecipheriv`, for AES. */

import * as native from "stepwell:engine/crypto";
import { NO_BYTES } from "../../crypto/bytes.ts";
import { asBuffer, Buffer } from "../internal/buffer-class.ts";
import { codecFor } from "../internal/encodings.ts";
import { checkString, coded } from "../internal/errors.ts";
import { Transform } from "../stream.ts";
import { StringDecoder } from "../string_decoder.ts";
import { unsupportedError } from "../unsupported.ts";
import { bytesOf, type Done, dataOf, invalidState, type Options, settle } from "./arguments.ts";
import { secretBytes } from "./key-object.ts";

type Mode = native.AesMode | "wrap";

export const CIPHERS = new Map<string, { mode: Mode; bits: number }>();
for (const bits of [128, 192, 256]) {
  for (const mode of ["cbc", "ctr", "ecb", "gcm"] as const) CIPHERS.set(`aes-${bits}-${mode}`, { mode, bits });
  CIPHERS.set(`aes${bits}`, { mode: "cbc", bits });
  CIPHERS.set(`aes${bits}-wrap`, { mode: "wrap", bits }).set(`id-aes${bits}-wrap`, { mode: "wrap", bits });
}

const TAG_LENGTHS: unknown[] = [4, 8, 12, 13, 14, 15, 16];

function invalidTag(length: unknown): Error {
  return coded(new TypeError(`Invalid authentication tag length: ${length}`), "ERR_CRYPTO_INVALID_AUTH_TAG");
}

/** The key of GCM's tag, which one direction makes and the other is given. */
const TAG = Symbol("tag");

abstract class Crypter extends Transform {
  readonly #decrypts: boolean;
  readonly #mode: Mode;
  /** Key wrapping has no running state, so for that this is the key. It is `undefined` after `final`. */
  #state: native.AesState | Uint8Array | undefined;
  #padded = true;
  #decoder: StringDecoder | undefined;
  readonly [TAG]: { length: number | undefined; bytes?: Uint8Array } | undefined;

  constructor(decrypts: boolean, name: unknown, givenKey: unknown, givenIv: unknown, options: Options | undefined) {
    super(options);
    checkString("cipher", name);
    const cipher = CIPHERS.get(name.toLowerCase());
    if (!cipher)
      throw unsupportedError(`The cipher "${name}"`, "use AES in the mode GCM, CBC, CTR or ECB, such as aes-256-gcm");
    const key = secretBytes("key", givenKey, options?.encoding);
    const iv = givenIv === null ? NO_BYTES : bytesOf("iv", givenIv);
    if (key.length * 8 !== cipher.bits) {
      throw coded(
        new RangeError(`Invalid key length: ${name} needs ${cipher.bits / 8} bytes, not ${key.length}`),
        "ERR_CRYPTO_INVALID_KEYLEN",
      );
    }
    this.#decrypts = decrypts;
    this.#mode = cipher.mode;
    if (cipher.mode === "wrap" && asBuffer(iv).toString("hex") !== "a6a6a6a6a6a6a6a6") {
      throw unsupportedError("Key wrapping with this IV", "use the standard one, which is eight bytes of 0xA6");
    }
    this.#state = cipher.mode === "wrap" ? new Uint8Array(key) : native.aesStart(cipher.mode, decrypts, key, iv, 128);
    if (cipher.mode === "gcm") {
      const length = options?.authTagLength ?? undefined;
      if (length !== undefined && !TAG_LENGTHS.includes(length)) throw invalidTag(length);
      this[TAG] = { length: length as number | undefined };
    }
  }

  update(data: unknown, inputEncoding?: unknown, outputEncoding?: unknown): Buffer | string {
    const bytes = dataOf(data, inputEncoding);
    const state = this.#state;
    if (!state) throw invalidState("update");
    const result =
      state instanceof Uint8Array
        ? native.aesWrap(this.#decrypts, state, bytes)
        : native.aesUpdate(state, bytes, this.#padded);
    return this.#decoderFor(outputEncoding)?.write(result) ?? asBuffer(result);
  }

  final(outputEncoding?: unknown): Buffer | string {
    const state = this.#state;
    if (!state) throw invalidState("final");
    this.#state = undefined;
    let last = state instanceof Uint8Array ? NO_BYTES : native.aesFinish(state, this.#padded);
    const tag = this[TAG];
    if (tag) {
      if (!this.#decrypts) tag.bytes = last.subarray(0, tag.length);
      else if (!tag.bytes || !native.equalInConstantTime(tag.bytes, last.subarray(0, tag.bytes.length))) {
        throw new Error("Unsupported state or unable to authenticate data");
      }
      last = NO_BYTES;
    }
    return this.#decoderFor(outputEncoding)?.end(last) ?? Buffer.from(last);
  }

  setAutoPadding(padded?: unknown): this {
    if (!this.#state) throw invalidState("setAutoPadding");
    this.#padded = Boolean(padded);
    return this;
  }

  setAAD(data: unknown, options?: Options): this {
    if (!this.#state || this.#mode !== "gcm") throw invalidState("setAAD");
    native.aesAssociate(this.#state as native.AesState, bytesOf("aadbuf", data, options?.encoding));
    return this;
  }

  protected get isFinal(): boolean {
    return !this.#state;
  }

  override _transform(chunk: unknown, encoding: string, done: Done): void {
    settle(done, () => this.update(chunk, encoding));
  }

  override _flush(done: Done): void {
    settle(done, () => this.final());
  }

  /** A character, or a group of base64, can lie across two calls. */
  #decoderFor(encoding: unknown): StringDecoder | undefined {
    if (!encoding || encoding === "buffer") return undefined;
    const { name } = codecFor(encoding);
    this.#decoder ??= new StringDecoder(name);
    if (this.#decoder.encoding !== name) throw new Error("Cannot change encoding");
    return this.#decoder;
  }
}

export class Cipheriv extends Crypter {
  constructor(name: unknown, key: unknown, iv: unknown, options?: Options) {
    super(false, name, key, iv, options);
  }

  getAuthTag(): Buffer {
    const bytes = this[TAG]?.bytes;
    if (!bytes) throw invalidState("getAuthTag");
    return Buffer.from(bytes);
  }
}

export class Decipheriv extends Crypter {
  constructor(name: unknown, key: unknown, iv: unknown, options?: Options) {
    super(true, name, key, iv, options);
  }

  setAuthTag(given: unknown, encoding?: unknown): this {
    const bytes = bytesOf("buffer", given, encoding);
    const tag = this[TAG];
    if (!tag || tag.bytes || this.isFinal) throw invalidState("setAuthTag");
    if (!TAG_LENGTHS.includes(bytes.length) || (tag.length ?? bytes.length) !== bytes.length)
      throw invalidTag(bytes.length);
    tag.bytes = new Uint8Array(bytes);
    return this;
  }
}

export function createCipheriv(name: unknown, key: unknown, iv: unknown, options?: Options): Cipheriv {
  return new Cipheriv(name, key, iv, options);
}

export function createDecipheriv(name: unknown, key: unknown, iv: unknown, options?: Options): Decipheriv {
  return new Decipheriv(name, key, iv, options);
}
