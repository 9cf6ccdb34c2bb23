/** Sharing a secret with the holder of another key: RSA encryption, and Diffie-Hellman on curves. */

import * as native from "stepwell:engine/crypto";
import { concat, NO_BYTES } from "../../crypto/bytes.ts";
import { asBuffer, type Buffer } from "../internal/buffer-class.ts";
import { coded } from "../internal/errors.ts";
import { unsupportedError } from "../unsupported.ts";
import { bytesOf, hashName, optionsOf, output } from "./arguments.ts";
import { constants } from "./constants.ts";
import { curveNamed } from "./generate.ts";
import { asymmetricKey, keyOptions } from "./key-object.ts";

function crypt(decrypts: boolean, given: unknown, data: unknown): Buffer {
  const key = asymmetricKey(given, decrypts ? "private" : "public");
  const {
    padding = constants.RSA_PKCS1_OAEP_PADDING,
    oaepHash = "sha1",
    oaepLabel = NO_BYTES,
    encoding,
  } = keyOptions(given);
  let operation: native.RsaOperation = decrypts ? "decrypt-oaep" : "encrypt-oaep";
  if (!decrypts && padding === constants.RSA_PKCS1_PADDING) operation = "encrypt-pkcs1";
  else if (padding !== constants.RSA_PKCS1_OAEP_PADDING) {
    throw unsupportedError(
      `The padding ${padding} for ${decrypts ? "privateDecrypt" : "publicEncrypt"}`,
      "use RSA_PKCS1_OAEP_PADDING",
    );
  }
  const label = bytesOf("key.oaepLabel", oaepLabel, encoding);
  return asBuffer(
    native.rsaCrypt(key, operation, hashName("key.oaepHash", oaepHash), label, bytesOf("buffer", data, encoding)),
  );
}

export const publicEncrypt = (key: unknown, data: unknown): Buffer => crypt(false, key, data);
export const privateDecrypt = (key: unknown, data: unknown): Buffer => crypt(true, key, data);

export function diffieHellman(options: unknown): Buffer {
  const { privateKey, publicKey } = optionsOf("options", options);
  const own = asymmetricKey(privateKey, "private");
  const peer = asymmetricKey(publicKey, "public");
  if (native.keyKind(own) !== native.keyKind(peer)) {
    const message = `Incompatible key types for Diffie-Hellman: ${native.keyKind(own)} and ${native.keyKind(peer)}`;
    throw coded(new Error(message), "ERR_CRYPTO_INCOMPATIBLE_KEY");
  }
  return asBuffer(native.agree(own, native.keyParts(peer, false)[0]));
}

function formatPoint(key: native.Key, format: unknown = "uncompressed"): Uint8Array {
  const [point] = native.keyParts(key, false);
  if (format === "uncompressed") return point;
  if (format !== "compressed")
    throw unsupportedError(`The point format "${format}"`, 'use "compressed" or "uncompressed"');
  const parityOfY = (point.at(-1) ?? 0) & 1;
  return concat([Uint8Array.of(2 + parityOfY), point.subarray(1, (point.length + 1) / 2)]);
}

export class ECDH {
  readonly #curve: string;
  #key: native.Key | undefined;

  constructor(curve: unknown) {
    this.#curve = curveNamed("curve", curve);
  }

  static convertKey(
    key: unknown,
    curve: unknown,
    inputEncoding?: unknown,
    outputEncoding?: unknown,
    format?: unknown,
  ): Buffer | string {
    const parsed = native.keyFromParts(curveNamed("curve", curve), [bytesOf("key", key, inputEncoding)]);
    return output(formatPoint(parsed, format), outputEncoding);
  }

  get #ownKey(): native.Key {
    if (this.#key) return this.#key;
    throw coded(new Error("There is no key yet. Call generateKeys or setPrivateKey."), "ERR_CRYPTO_OPERATION_FAILED");
  }

  generateKeys(encoding?: unknown, format?: unknown): Buffer | string {
    this.#key = native.keyGenerate(this.#curve, 0, 0);
    return this.getPublicKey(encoding, format);
  }

  setPrivateKey(key: unknown, encoding?: unknown): this {
    this.#key = native.keyFromParts(this.#curve, [NO_BYTES, bytesOf("key", key, encoding)]);
    return this;
  }

  getPublicKey(encoding?: unknown, format?: unknown): Buffer | string {
    return output(formatPoint(this.#ownKey, format), encoding);
  }

  getPrivateKey(encoding?: unknown): Buffer | string {
    return output(native.keyParts(this.#ownKey, true)[1] ?? NO_BYTES, encoding);
  }

  computeSecret(peer: unknown, inputEncoding?: unknown, outputEncoding?: unknown): Buffer | string {
    return output(native.agree(this.#ownKey, bytesOf("key", peer, inputEncoding)), outputEncoding);
  }
}

export function createECDH(curve: unknown): ECDH {
  return new ECDH(curve);
}
