/** The algorithms of WebCrypto whose keys are secret bytes: AES, HMAC, HKDF and PBKDF2. */

import * as native from "stepwell:engine/crypto";
import {
  type Algorithm,
  bytesMember,
  type Format,
  firstBits,
  hashMember,
  hashSuffix,
  integerMember,
  nativeName,
  type Params,
  refuse,
} from "./algorithm.ts";
import { type Bytes, concat, NO_BYTES } from "./bytes.ts";
import type { KeyAlgorithm, SecretMaterial, Usage } from "./crypto-key.ts";
import { bytesOfMember, type Jwk } from "./jwk.ts";

type Symmetric = Algorithm<SecretMaterial>;

function secret(algorithm: KeyAlgorithm, bytes: Bytes): SecretMaterial {
  return { type: "secret", algorithm, bytes };
}

function importedBytes(name: string, format: Format, data: Uint8Array | Jwk): Bytes {
  if (format === "raw") return new Uint8Array(data as Uint8Array);
  if (format !== "jwk")
    refuse("NotSupportedError", `An ${name} key cannot be imported from ${format}. Use raw or jwk.`);
  if ((data as Jwk).kty !== "oct") refuse("DataError", `The JWK of an ${name} key needs "oct" as its "kty"`);
  return bytesOfMember(data as Jwk, "k");
}

const AES_LENGTHS = [128, 192, 256];

function aes(mode: string, usages: Usage[], operations: Partial<Symmetric>): Symmetric {
  const name = `AES-${mode}`;
  const keyLength = (params: Params): number => {
    const length = integerMember(params, "length", 0xffff);
    if (!AES_LENGTHS.includes(length)) refuse("OperationError", `An AES key has 128, 192 or 256 bits, not ${length}`);
    return length;
  };
  return {
    name,
    usages: { secret: usages },
    keyLength,
    generateKey(params) {
      const length = keyLength(params);
      return secret({ name, length }, native.randomBytes(length / 8));
    },
    importKey(_params, format, data) {
      const bytes = importedBytes(name, format, data);
      const length = bytes.length * 8;
      if (!AES_LENGTHS.includes(length)) refuse("DataError", `An AES key has 128, 192 or 256 bits, not ${length}`);
      return secret({ name, length }, bytes);
    },
    jwkNames: (key) => [`A${key.algorithm.length}${mode}`],
    ...operations,
  };
}

function aesCipher(
  mode: string,
  crypt: (decrypts: boolean, params: Params, key: Bytes, data: Uint8Array) => Bytes,
): Symmetric {
  return aes(mode, ["encrypt", "decrypt", "wrapKey", "unwrapKey"], {
    encrypt: (params, key, data) => crypt(false, params, key.bytes, data),
    decrypt: (params, key, data) => crypt(true, params, key.bytes, data),
  });
}

function blockMember(params: Params, member: string): Uint8Array {
  const block = bytesMember(params, member);
  if (block.length !== 16)
    refuse("OperationError", `The algorithm's "${member}" must have 16 bytes, not ${block.length}`);
  return block;
}

function cbc(decrypts: boolean, params: Params, key: Bytes, data: Uint8Array): Bytes {
  const state = native.aesStart("cbc", decrypts, key, blockMember(params, "iv"), 0);
  return concat([native.aesUpdate(state, data, true), native.aesFinish(state, true)]);
}

function ctr(decrypts: boolean, params: Params, key: Bytes, data: Uint8Array): Bytes {
  const bits = integerMember(params, "length", 0xff);
  if (bits < 1 || bits > 128) refuse("OperationError", `The counter's "length" must be from 1 to 128, not ${bits}`);
  return native.aesUpdate(native.aesStart("ctr", decrypts, key, blockMember(params, "counter"), bits), data, false);
}

const TAG_LENGTHS = [32, 64, 96, 104, 112, 120, 128];

function gcm(decrypts: boolean, params: Params, key: Bytes, data: Uint8Array): Bytes {
  const tagBits = params.tagLength === undefined ? 128 : integerMember(params, "tagLength", 0xff);
  if (!TAG_LENGTHS.includes(tagBits)) refuse("OperationError", `"tagLength" must be one of ${TAG_LENGTHS.join(", ")}`);
  const state = native.aesStart("gcm", decrypts, key, bytesMember(params, "iv"), 0);
  native.aesAssociate(state, bytesMember(params, "additionalData", NO_BYTES));
  const end = decrypts ? data.length - tagBits / 8 : data.length;
  if (end < 0) refuse("OperationError", "The data is shorter than its tag");
  const output = native.aesUpdate(state, data.subarray(0, end), false);
  const tag = native.aesFinish(state, false).subarray(0, tagBits / 8);
  if (!decrypts) return concat([output, tag]);
  if (native.equalInConstantTime(tag, data.subarray(end))) return output;
  return refuse(
    "OperationError",
    "The tag does not match: the key, IV or additional data is wrong, or the data was changed",
  );
}

function hmacLength(params: Params): number {
  const { name } = hashMember(params);
  if (params.length === undefined) return name === "SHA-384" || name === "SHA-512" ? 1024 : 512;
  return integerMember(params, "length");
}

function mac(key: SecretMaterial, data: Uint8Array): Bytes {
  return native.digest(nativeName(key.algorithm.hash), data, key.bytes);
}

const hmac: Symmetric = {
  name: "HMAC",
  usages: { secret: ["sign", "verify"] },
  keyLength(params) {
    const length = hmacLength(params);
    if (length === 0) throw new TypeError("An HMAC key cannot be empty");
    return length;
  },
  generateKey(params) {
    const length = hmacLength(params) || refuse("OperationError", "An HMAC key cannot be empty");
    const bytes = firstBits(native.randomBytes(Math.ceil(length / 8)), length);
    return secret({ name: "HMAC", length, hash: hashMember(params) }, bytes);
  },
  importKey(params, format, data) {
    const hash = hashMember(params);
    const bytes = importedBytes("HMAC", format, data);
    if (bytes.length === 0) refuse("DataError", "An HMAC key cannot be empty");
    const length = params.length === undefined ? bytes.length * 8 : integerMember(params, "length");
    if (Math.ceil(length / 8) !== bytes.length)
      refuse("DataError", `The key has ${bytes.length * 8} bits, not ${length}`);
    return secret({ name: "HMAC", hash, length }, length % 8 === 0 ? bytes : firstBits(bytes, length));
  },
  jwkNames: (key) => [`HS${hashSuffix(key)}`],
  sign: (_params, key, data) => mac(key, data),
  verify: (_params, key, data, signature) => native.equalInConstantTime(mac(key, data), signature),
};

function derivation(
  name: string,
  derive: (params: Params, hash: string, key: Bytes, size: number) => Bytes,
): Symmetric {
  return {
    name,
    usages: { secret: ["deriveKey", "deriveBits"] },
    keyLength: () => null,
    importKey(_params, format, data) {
      if (format !== "raw")
        refuse("NotSupportedError", `A key for ${name} cannot be imported from ${format}. Use raw.`);
      return secret({ name }, new Uint8Array(data as Uint8Array));
    },
    deriveBits(params, key, length) {
      if (length === null || length % 8 !== 0)
        refuse("OperationError", `${name} needs a length that is a multiple of 8`);
      return derive(params, nativeName(hashMember(params)), key.bytes, length / 8);
    },
  };
}

export const SYMMETRIC: Symmetric[] = [
  aesCipher("CBC", cbc),
  aesCipher("CTR", ctr),
  aesCipher("GCM", gcm),
  aes("KW", ["wrapKey", "unwrapKey"], {
    wrapKey: (_params, key, data) => native.aesWrap(false, key.bytes, data),
    unwrapKey: (_params, key, data) => native.aesWrap(true, key.bytes, data),
  }),
  hmac,
  derivation("HKDF", (params, hash, key, size) =>
    native.hkdf(hash, key, bytesMember(params, "salt"), bytesMember(params, "info"), size),
  ),
  derivation("PBKDF2", (params, hash, key, size) => {
    const iterations =
      integerMember(params, "iterations") || refuse("OperationError", "PBKDF2 needs at least one iteration");
    return native.pbkdf2(hash, key, bytesMember(params, "salt"), iterations, size);
  }),
];
