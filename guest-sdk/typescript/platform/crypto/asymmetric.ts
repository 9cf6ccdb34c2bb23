/** The algorithms of WebCrypto that have key pairs: RSA, ECDSA, ECDH, Ed25519 and X25519. */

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
  required,
} from "./algorithm.ts";
import { type Bytes, NO_BYTES } from "./bytes.ts";
import { type AsymmetricMaterial, type KeyAlgorithm, stateOf } from "./crypto-key.ts";
import { type Jwk, keyFromJwk, rsaDetails } from "./jwk.ts";

type Asymmetric = Algorithm<AsymmetricMaterial>;
type Operations = Partial<Asymmetric> & Pick<Asymmetric, "usages">;

function importOfKind(kind: string, format: Format, data: Uint8Array | Jwk): Omit<AsymmetricMaterial, "algorithm"> {
  const isPrivate = format === "pkcs8" || (format === "jwk" && (data as Jwk).d !== undefined);
  let key: native.Key;
  if (format === "jwk") key = keyFromJwk(data as Jwk, isPrivate);
  else if (format !== "raw") key = native.keyDecode(format, data as Uint8Array);
  else if (kind !== "RSA") key = native.keyFromParts(kind, [data as Uint8Array]);
  else refuse("NotSupportedError", "An RSA key cannot be imported from raw. Use spki, pkcs8 or jwk.");
  if (native.keyKind(key) !== kind) refuse("DataError", `The key is of type ${native.keyKind(key)}, not ${kind}`);
  return { type: isPrivate ? "private" : "public", key };
}

function rsa(name: string, jwkName: (hashSuffix: string) => string, operations: Operations): Asymmetric {
  const describe = (key: native.Key, hash: { name: string }): KeyAlgorithm => ({ name, ...rsaDetails(key), hash });
  return {
    name,
    generateKey(params) {
      const hash = hashMember(params);
      const exponent = bytesMember(params, "publicExponent").reduce((sum, byte) => sum * 256 + byte, 0);
      if (exponent >= 2 ** 32) refuse("OperationError", "The public exponent must be below 2^32. Use 65537.");
      const key = native.keyGenerate("RSA", integerMember(params, "modulusLength"), exponent);
      return { type: "private", key, algorithm: describe(key, hash) };
    },
    importKey(params, format, data) {
      const hash = hashMember(params);
      const imported = importOfKind("RSA", format, data);
      return { ...imported, algorithm: describe(imported.key, hash) };
    },
    jwkNames: (key) => [jwkName(hashSuffix(key))],
    ...operations,
  };
}

const NIST_CURVES = ["P-256", "P-384", "P-521"];

/** ECDSA and ECDH take their curve as a parameter. Ed25519 and X25519 are named after theirs. */
function onCurve(name: string, operations: Operations): Asymmetric {
  const describe = (params: Params): KeyAlgorithm => {
    if (!name.startsWith("EC")) return { name };
    const namedCurve = `${required(params, "namedCurve")}`;
    if (NIST_CURVES.includes(namedCurve)) return { name, namedCurve };
    return refuse("NotSupportedError", `The curve ${namedCurve} is not supported. Use ${NIST_CURVES.join(", ")}.`);
  };
  return {
    name,
    generateKey(params) {
      const algorithm = describe(params);
      return { type: "private", algorithm, key: native.keyGenerate(algorithm.namedCurve ?? name, 0, 0) };
    },
    importKey(params, format, data) {
      const algorithm = describe(params);
      return { ...importOfKind(algorithm.namedCurve ?? name, format, data), algorithm };
    },
    ...operations,
  };
}

/** `hashOf` returns "" if the message is signed as it is. */
function signing(scheme: native.Scheme, hashOf: (params: Params, key: AsymmetricMaterial) => string): Operations {
  const settings = (params: Params, key: AsymmetricMaterial, data: Uint8Array) => {
    const hash = hashOf(params, key);
    const salt = scheme === "pss" ? integerMember(params, "saltLength") : undefined;
    return [key.key, scheme, hash, salt, hash ? native.digest(hash, data) : data] as const;
  };
  return {
    usages: { private: ["sign"], public: ["verify"] },
    sign: (params, key, data) => native.sign(...settings(params, key, data)),
    verify: (params, key, data, signature) => native.verify(...settings(params, key, data), signature),
  };
}

function hashOfKey(_params: Params, key: AsymmetricMaterial): string {
  return nativeName(key.algorithm.hash);
}

function oaep(operation: native.RsaOperation): (params: Params, key: AsymmetricMaterial, data: Uint8Array) => Bytes {
  return (params, key, data) =>
    native.rsaCrypt(key.key, operation, hashOfKey(params, key), bytesMember(params, "label", NO_BYTES), data);
}

const agreement: Operations = {
  usages: { private: ["deriveKey", "deriveBits"], public: [] },
  deriveBits(params, key, length) {
    const peer = stateOf(required(params, "public"));
    if (!peer) throw new TypeError(`The algorithm's "public" must be a CryptoKey`);
    const { name, namedCurve } = key.algorithm;
    if (peer.type !== "public" || peer.algorithm.name !== name || peer.algorithm.namedCurve !== namedCurve) {
      refuse("InvalidAccessError", `The algorithm's "public" must be a public key for ${name}, on the same curve`);
    }
    const shared = native.agree(key.key, native.keyParts(peer.key, false)[0]);
    if (length === null) return shared;
    if (length > shared.length * 8) refuse("OperationError", `This curve gives at most ${shared.length * 8} bits`);
    return firstBits(shared, length);
  },
};

export const ASYMMETRIC: Asymmetric[] = [
  rsa("RSASSA-PKCS1-v1_5", (suffix) => `RS${suffix}`, signing("pkcs1", hashOfKey)),
  rsa("RSA-PSS", (suffix) => `PS${suffix}`, signing("pss", hashOfKey)),
  rsa("RSA-OAEP", (suffix) => (suffix === "1" ? "RSA-OAEP" : `RSA-OAEP-${suffix}`), {
    usages: { private: ["decrypt", "unwrapKey"], public: ["encrypt", "wrapKey"] },
    encrypt: oaep("encrypt-oaep"),
    decrypt: oaep("decrypt-oaep"),
  }),
  onCurve("ECDSA", {
    ...signing("plain", (params) => nativeName(hashMember(params))),
    jwkNames: ({ algorithm }) => [`ES${algorithm.namedCurve?.slice(2).replace("521", "512")}`],
  }),
  onCurve("ECDH", agreement),
  onCurve("Ed25519", { ...signing("plain", () => ""), jwkNames: () => ["Ed25519", "EdDSA"] }),
  onCurve("X25519", agreement),
];
