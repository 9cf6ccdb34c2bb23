import { equalInConstantTime, type Key, type KeyKind, keyEncode, keyKind } from "stepwell:engine/crypto";
import { toBase64Url, viewOf } from "../../crypto/bytes.ts";
import { checkInternal, INTERNAL, stateOf } from "../../crypto/crypto-key.ts";
import { type Jwk, rsaDetails } from "../../crypto/jwk.ts";
import { asBuffer, Buffer } from "../internal/buffer-class.ts";
import { coded, invalidType, invalidValue } from "../internal/errors.ts";
import { bytesOf, type Options } from "./arguments.ts";
import { keyWriter, readKey, type Visibility } from "./key-encoding.ts";

type Material = { type: "secret"; bytes: Uint8Array } | { type: Visibility; key: Key };

/** OpenSSL's names for the curves. */
export const CURVE_NAMES: Partial<Record<KeyKind, string>> = {
  "P-256": "prime256v1",
  "P-384": "secp384r1",
  "P-521": "secp521r1",
};

/** Takes a `CryptoKey` as well, as Node.js does wherever it takes a `KeyObject`. */
let materialOf: (value: unknown) => Material | undefined;

export class KeyObject {
  readonly #material: Material;

  static {
    materialOf = (value) =>
      typeof value === "object" && value !== null && #material in value ? value.#material : stateOf(value);
    Object.defineProperty(KeyObject.prototype, Symbol.toStringTag, { value: "KeyObject", configurable: true });
  }

  constructor(token: typeof INTERNAL, material: Material) {
    checkInternal(token);
    this.#material = material;
  }

  static from(key: unknown): KeyObject {
    const state = stateOf(key);
    if (!state) throw invalidType("key", "an instance of CryptoKey", key);
    return keyObject(state);
  }

  get type(): Material["type"] {
    return this.#material.type;
  }

  get symmetricKeySize(): number | undefined {
    return this.#material.type === "secret" ? this.#material.bytes.length : undefined;
  }

  get asymmetricKeyType(): string | undefined {
    if (this.#material.type === "secret") return undefined;
    const kind = keyKind(this.#material.key);
    return kind in CURVE_NAMES ? "ec" : kind.toLowerCase();
  }

  get asymmetricKeyDetails(): object | undefined {
    if (this.#material.type === "secret") return undefined;
    const kind = keyKind(this.#material.key);
    if (kind !== "RSA") return kind in CURVE_NAMES ? { namedCurve: CURVE_NAMES[kind] } : {};
    const { modulusLength, publicExponent } = rsaDetails(this.#material.key);
    return { modulusLength, publicExponent: BigInt(`0x${asBuffer(publicExponent).toString("hex")}`) };
  }

  export(options?: Options): string | Buffer | Jwk {
    const material = this.#material;
    if (material.type !== "secret") return keyWriter(options, material.type)(material.key);
    const format = options?.format ?? "buffer";
    if (format === "jwk") return { kty: "oct", k: toBase64Url(material.bytes) };
    if (format !== "buffer") throw invalidValue("options.format", '"buffer" or "jwk"', format);
    return Buffer.from(material.bytes);
  }

  equals(other: unknown): boolean {
    if (!(other instanceof KeyObject)) throw invalidType("otherKeyObject", "an instance of KeyObject", other);
    const identity = (material: Material): Uint8Array =>
      material.type === "secret" ? material.bytes : keyEncode(material.key, "spki");
    return this.type === other.type && equalInConstantTime(identity(this.#material), identity(other.#material));
  }
}

export function keyObject(material: Material): KeyObject {
  return new KeyObject(INTERNAL, material);
}

function wrongType(type: string, expected: string): Error {
  return coded(
    new TypeError(`Invalid key object type ${type}, expected ${expected}.`),
    "ERR_CRYPTO_INVALID_KEY_OBJECT_TYPE",
  );
}

export function secretBytes(name: string, value: unknown, encoding?: unknown): Uint8Array {
  const material = materialOf(value);
  if (!material) return bytesOf(name, value, encoding);
  if (material.type !== "secret") throw wrongType(material.type, "secret");
  return material.bytes;
}

/** Where Node.js takes a key, it also takes an object that has the key beside some options. */
export function keyOptions(value: unknown): Options {
  const isKey = typeof value !== "object" || value === null || viewOf(value) || materialOf(value);
  return isKey ? { key: value } : (value as Options);
}

/** A private key also serves where a public one is needed. */
export function asymmetricKey(value: unknown, visibility: Visibility): Key {
  const options = keyOptions(value);
  const material = materialOf(options.key);
  if (!material) return readKey(options, visibility);
  if (material.type === "private" || material.type === visibility) return material.key;
  throw wrongType(material.type, visibility === "public" ? "private or public" : "private");
}

export function createSecretKey(key: unknown, encoding?: unknown): KeyObject {
  return keyObject({ type: "secret", bytes: new Uint8Array(bytesOf("key", key, encoding)) });
}

export function createPrivateKey(key: unknown): KeyObject {
  return keyObject({ type: "private", key: asymmetricKey(key, "private") });
}

export function createPublicKey(key: unknown): KeyObject {
  return keyObject({ type: "public", key: asymmetricKey(key, "public") });
}
