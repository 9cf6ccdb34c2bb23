/** How a `CryptoKey` is made, imported and exported, whatever its algorithm. */

import { keyEncode, keyParts } from "stepwell:engine/crypto";
import { settings } from "../settings.ts";
import { type Algorithm, bytesOf, type Format, failingAs, type Params, refuse } from "./algorithm.ts";
import { toBase64Url } from "./bytes.ts";
import { CryptoKey, INTERNAL, type KeyState, type Material, type Usage } from "./crypto-key.ts";
import { type Jwk, keyToJwk } from "./jwk.ts";

export interface KeyPair {
  publicKey: CryptoKey;
  privateKey: CryptoKey;
}

const FORMATS = ["raw", "spki", "pkcs8", "jwk"];
const USAGES = ["encrypt", "decrypt", "sign", "verify", "deriveKey", "deriveBits", "wrapKey", "unwrapKey"];

export function formatOf(value: unknown): Format {
  if (!FORMATS.includes(`${value}`))
    throw new TypeError(`The format must be one of ${FORMATS.join(", ")}, not ${value}`);
  return `${value}` as Format;
}

export function usagesOf(value: unknown): Usage[] {
  if (typeof value !== "object" || value === null || !(Symbol.iterator in value)) {
    throw new TypeError("The key's usages must be an array");
  }
  const usages = new Set(Array.from(value as Iterable<unknown>, String));
  for (const usage of usages) {
    if (!USAGES.includes(usage)) throw new TypeError(`A key's usage must be one of ${USAGES.join(", ")}, not ${usage}`);
  }
  return [...usages] as Usage[];
}

function checkUsages(what: string, usages: Usage[], allowed: Usage[]): void {
  const wrong = usages.find((usage) => !allowed.includes(usage));
  if (wrong) refuse("SyntaxError", `A ${what} cannot have the usage "${wrong}"`);
}

function makeKey(material: Material, extractable: boolean, usages: Usage[]): CryptoKey {
  if (material.type !== "public" && usages.length === 0) refuse("SyntaxError", `A ${material.type} key needs a usage`);
  return new CryptoKey(INTERNAL, { ...material, extractable, usages });
}

export function generate(
  algorithm: Algorithm,
  params: Params,
  extractable: boolean,
  usages: Usage[],
): CryptoKey | KeyPair {
  checkUsages(`key for ${algorithm.name}`, usages, Object.values(algorithm.usages).flat());
  const material = failingAs("OperationError", () => algorithm.generateKey?.(params)) as Material;
  if (material.type === "secret") return makeKey(material, extractable, usages);
  const suitable = (type: Material["type"]): Usage[] =>
    usages.filter((usage) => algorithm.usages[type]?.includes(usage));
  return {
    publicKey: makeKey({ ...material, type: "public" }, true, suitable("public")),
    privateKey: makeKey(material, extractable, suitable("private")),
  };
}

export function importFrom(
  format: Format,
  data: unknown,
  algorithm: Algorithm,
  params: Params,
  extractable: boolean,
  usages: Usage[],
): CryptoKey {
  const input = format === "jwk" ? jwkOf(data) : bytesOf(data, `A key in the format ${format}`);
  const material = failingAs("DataError", () => algorithm.importKey(params, format, input));
  // Handlers of edition 1 may give an HMAC key usages that it cannot have, which then have no effect.
  if (settings.edition > 1 || algorithm.name !== "HMAC")
    checkUsages(`${material.type} key for ${algorithm.name}`, usages, algorithm.usages[material.type] ?? []);
  if (extractable && material.type === "secret" && algorithm.deriveBits) {
    refuse("SyntaxError", `A key for ${algorithm.name} cannot be extractable`);
  }
  if (format === "jwk") checkJwk(input as Jwk, algorithm, material, extractable, usages);
  return makeKey(material, extractable, usages);
}

function jwkOf(data: unknown): Jwk {
  if (typeof data === "object" && data !== null && !ArrayBuffer.isView(data) && !(data instanceof ArrayBuffer))
    return data as Jwk;
  throw new TypeError("A key in the format jwk must be an object");
}

/** A JWK can restrict what its key is used for. */
function checkJwk(jwk: Jwk, algorithm: Algorithm, material: Material, extractable: boolean, usages: Usage[]): void {
  const use = algorithm.sign ? "sig" : "enc";
  if (usages.length > 0 && jwk.use !== undefined && jwk.use !== use) {
    refuse("DataError", `The JWK's "use" is "${jwk.use}", and ${algorithm.name} needs "${use}"`);
  }
  if (jwk.key_ops !== undefined) {
    if (!Array.isArray(jwk.key_ops)) throw new TypeError(`The JWK's "key_ops" must be an array`);
    const allowed = new Set(jwk.key_ops);
    if (allowed.size < jwk.key_ops.length) refuse("DataError", `The JWK's "key_ops" lists an operation twice`);
    const missing = usages.find((usage) => !allowed.has(usage));
    if (missing) refuse("DataError", `The JWK's "key_ops" does not allow "${missing}"`);
  }
  if (extractable && jwk.ext !== undefined && !jwk.ext)
    refuse("DataError", `The JWK's "ext" forbids an extractable key`);
  const names = algorithm.jwkNames?.(material);
  if (names && jwk.alg !== undefined && !names.includes(`${jwk.alg}`)) {
    refuse("DataError", `The JWK's "alg" is "${jwk.alg}", and this algorithm is "${names[0]}"`);
  }
}

export function exportTo(format: Format, key: KeyState, algorithm: Algorithm): ArrayBuffer | Jwk {
  if (!key.extractable) refuse("InvalidAccessError", "The key is not extractable");
  if (format === "jwk") {
    const members =
      key.type === "secret" ? { kty: "oct", k: toBase64Url(key.bytes) } : keyToJwk(key.key, key.type === "private");
    // The standard gives ECDSA's keys no "alg", because they are not bound to a hash.
    const alg = algorithm.name === "ECDSA" ? undefined : algorithm.jwkNames?.(key)[0];
    return { key_ops: [...key.usages], ext: true, ...members, ...(alg && { alg }) };
  }
  if (key.type === "secret" ? format !== "raw" : format === "raw" && key.algorithm.modulusLength) {
    refuse("NotSupportedError", `A key for ${algorithm.name} cannot be exported as ${format}`);
  }
  if (key.type === "secret") return key.bytes.slice().buffer;
  if ((format === "pkcs8") !== (key.type === "private")) {
    refuse("InvalidAccessError", `A ${key.type} key cannot be exported as ${format}`);
  }
  return (format === "raw" ? keyParts(key.key, false)[0] : keyEncode(key.key, format)).buffer;
}
