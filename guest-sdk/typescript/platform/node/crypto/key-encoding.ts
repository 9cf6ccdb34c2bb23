/** Asymmetric keys as PEM, DER and JWK, with the options that Node.js takes for them. */

import { type Key, type KeyFormat, keyDecode, keyEncode } from "stepwell:engine/crypto";
import { type Jwk, keyFromJwk, keyToJwk } from "../../crypto/jwk.ts";
import { asBuffer, Buffer } from "../internal/buffer-class.ts";
import { coded, invalidValue } from "../internal/errors.ts";
import { unsupportedError } from "../unsupported.ts";
import { bytesOf, type Options, optionsOf } from "./arguments.ts";

export type Visibility = "public" | "private";

const LABELS: Record<KeyFormat | "x509", string> = {
  spki: "PUBLIC KEY",
  "pkcs1-public": "RSA PUBLIC KEY",
  x509: "CERTIFICATE",
  pkcs8: "PRIVATE KEY",
  "pkcs1-private": "RSA PRIVATE KEY",
  sec1: "EC PRIVATE KEY",
};

/** The formats that can give such a key, in the order in which a PEM file is searched for them. */
const READABLE: Record<Visibility, (keyof typeof LABELS)[]> = {
  public: ["spki", "pkcs1-public", "x509", "pkcs8", "pkcs1-private", "sec1"],
  private: ["pkcs8", "pkcs1-private", "sec1"],
};

const WRITABLE: Record<Visibility, Record<string, KeyFormat>> = {
  public: { spki: "spki", pkcs1: "pkcs1-public" },
  private: { pkcs8: "pkcs8", pkcs1: "pkcs1-private", sec1: "sec1" },
};

function encrypted(): Error {
  return unsupportedError(
    "An encrypted private key",
    "decrypt it with `openssl pkey`, and keep the result as a secret",
  );
}

function readPem(text: string, visibility: Visibility): Key {
  const unreadable = (reason: string): Error =>
    coded(new Error(`The key cannot be read: ${reason}`), "ERR_OSSL_UNSUPPORTED");
  if (/BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: 4,ENCRYPTED/.test(text)) throw encrypted();
  for (const format of READABLE[visibility]) {
    const label = LABELS[format];
    const body = text.split(`-----BEGIN ${label}-----`, 2)[1]?.split(`-----END ${label}-----`, 2);
    if (!body) continue;
    const [base64 = "", after] = body;
    if (after === undefined) throw unreadable(`its PEM lacks the line "-----END ${label}-----"`);
    if (base64.includes("\\n")) throw unreadable('its PEM has the two characters "\\n" where it needs line breaks');
    if (/[^A-Za-z0-9+/=\s]/.test(base64)) throw unreadable("its PEM is not base64");
    return keyDecode(format, Buffer.from(base64, "base64"));
  }
  throw unreadable(
    `it is not PEM with one of the labels ${READABLE[visibility].map((format) => LABELS[format]).join(", ")}`,
  );
}

function readDer(der: Uint8Array, { type, passphrase }: Options, visibility: Visibility): Key {
  const formats = READABLE[visibility].filter((format) => format !== "x509" && format.split("-")[0] === type);
  let failure: unknown = invalidValue(
    "key.type",
    `${visibility === "public" ? '"spki", ' : ""}"pkcs1", "pkcs8" or "sec1"`,
    type,
  );
  for (const format of formats) {
    try {
      return keyDecode(format, der);
    } catch (error) {
      failure = passphrase === undefined ? error : encrypted();
    }
  }
  throw failure;
}

export function readKey(options: Options, visibility: Visibility): Key {
  const { key, format = "pem", encoding } = options;
  if (format === "jwk") return keyFromJwk(optionsOf("key.key", key), visibility === "private");
  const bytes = bytesOf("key", key, encoding);
  if (format === "der") return readDer(bytes, options, visibility);
  if (format !== "pem") throw invalidValue("key.format", '"pem", "der" or "jwk"', format);
  return readPem(asBuffer(bytes).toString(), visibility);
}

/** Checks the options at once, so that a bad one is found before a key is generated for it. */
export function keyWriter(given: unknown, visibility: Visibility): (key: Key) => string | Buffer | Jwk {
  const { format, type, cipher, passphrase } = optionsOf("options", given);
  if (visibility === "private" && (cipher ?? passphrase) !== undefined) throw encrypted();
  if (format === "jwk") return (key) => keyToJwk(key, visibility === "private");
  if (format !== "pem" && format !== "der") throw invalidValue("options.format", '"pem", "der" or "jwk"', format);
  const types = WRITABLE[visibility];
  const target = Object.hasOwn(types, `${type}`) && types[`${type}`];
  if (!target) throw invalidValue("options.type", `one of ${Object.keys(types).join(", ")}`, type);
  return (key) => {
    const der = asBuffer(keyEncode(key, target));
    if (format === "der") return der;
    const lines = der.toString("base64").replace(/.{1,64}/g, "$&\n");
    return `-----BEGIN ${LABELS[target]}-----\n${lines}-----END ${LABELS[target]}-----\n`;
  };
}
