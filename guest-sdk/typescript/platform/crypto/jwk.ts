/** Asymmetric keys as JSON Web Keys (RFC 7518 and 8037), for both WebCrypto and `node:crypto`. */

import { type Key, keyFromParts, keyKind, keyParts } from "stepwell:engine/crypto";
import { type Bytes, concat, fromBase64Url, toBase64Url } from "./bytes.ts";

export type Jwk = Record<string, unknown>;

const RSA_MEMBERS = ["n", "e", "d", "p", "q", "dp", "dq", "qi"];
const COORDINATE_SIZES: Record<string, number> = { "P-256": 32, "P-384": 48, "P-521": 66 };
/** The first byte of a point that has both of its coordinates. */
const UNCOMPRESSED = Uint8Array.of(4);

function invalid(reason: string): TypeError {
  return Object.assign(new TypeError(`The JWK is not valid: ${reason}`), { code: "ERR_CRYPTO_INVALID_JWK" });
}

export function bytesOfMember(jwk: Jwk, name: string): Bytes {
  const text = jwk[name];
  if (typeof text !== "string") throw invalid(`it needs "${name}" as a string`);
  try {
    return fromBase64Url(text);
  } catch {
    throw invalid(`"${name}" is not base64url`);
  }
}

export function keyFromJwk(jwk: Jwk, isPrivate: boolean): Key {
  const member = (name: string): Bytes => bytesOfMember(jwk, name);
  if (jwk.kty === "RSA") return keyFromParts("RSA", RSA_MEMBERS.slice(0, isPrivate ? 5 : 2).map(member));
  if (jwk.kty !== "EC" && jwk.kty !== "OKP") throw invalid(`"kty" must be "RSA", "EC" or "OKP", not ${jwk.kty}`);
  const curve = String(jwk.crv);
  if (
    curve === "RSA" ||
    (jwk.kty === "OKP" && curve in COORDINATE_SIZES) ||
    (jwk.kty === "EC" && /25519$/.test(curve))
  ) {
    throw invalid(`"crv" cannot be ${curve} when "kty" is ${jwk.kty}`);
  }
  // Some libraries drop a coordinate's leading zeros.
  const coordinate = (name: string): Bytes => {
    const digits = member(name);
    return concat([new Uint8Array(Math.max((COORDINATE_SIZES[curve] ?? 0) - digits.length, 0)), digits]);
  };
  const point = jwk.kty === "EC" ? concat([UNCOMPRESSED, coordinate("x"), coordinate("y")]) : member("x");
  return keyFromParts(curve, isPrivate ? [point, member("d")] : [point]);
}

export function keyToJwk(key: Key, isPrivate: boolean): Jwk {
  const kind = keyKind(key);
  const parts = keyParts(key, isPrivate);
  if (kind === "RSA") {
    return { kty: "RSA", ...Object.fromEntries(parts.map((part, index) => [RSA_MEMBERS[index], toBase64Url(part)])) };
  }
  const [point, secret] = parts;
  const d = secret && { d: toBase64Url(secret) };
  const size = COORDINATE_SIZES[kind];
  if (size === undefined) return { crv: kind, ...d, x: toBase64Url(point), kty: "OKP" };
  const x = toBase64Url(point.subarray(1, 1 + size));
  return { kty: "EC", x, y: toBase64Url(point.subarray(1 + size)), crv: kind, ...d };
}

export function rsaDetails(key: Key): { modulusLength: number; publicExponent: Bytes } {
  const [modulus, publicExponent] = keyParts(key, false) as [Bytes, Bytes];
  return { modulusLength: modulus.length * 8 - (Math.clz32(modulus[0] ?? 0) - 24), publicExponent };
}
