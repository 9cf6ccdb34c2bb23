// Writes fixtures.json: keys that are for these tests only, and signatures, ciphertexts and compressed data that
// Node.js made. Run it with `node`, from this folder. It needs `openssl` for the certificate.

import { execFileSync } from "node:child_process";
import crypto from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import zlib from "node:zlib";

const message = Buffer.from("message");
const base64 = (bytes) => bytes.toString("base64");
const generate = (type, options) => crypto.generateKeyPairSync(type, options).privateKey;
const der = (key) => base64(key.export({ type: "pkcs8", format: "der" }));

const keys = {
  RSA: generate("rsa", { modulusLength: 2048 }),
  Ed25519: generate("ed25519"),
  X25519: generate("x25519"),
};
const peers = { X25519: generate("x25519") };
const signatures = {};
const ciphertexts = {};
for (const namedCurve of ["P-256", "P-384", "P-521"]) {
  keys[namedCurve] = generate("ec", { namedCurve });
  peers[namedCurve] = generate("ec", { namedCurve });
  const key = keys[namedCurve];
  signatures[`${namedCurve} der`] = base64(crypto.sign("sha256", message, key));
  for (const hash of ["SHA-1", "SHA-256", "SHA-512"]) {
    signatures[`${namedCurve} ${hash}`] = base64(crypto.sign(hash, message, { key, dsaEncoding: "ieee-p1363" }));
  }
}
for (const hash of ["SHA-1", "SHA-256", "SHA-384", "SHA-512"]) {
  const padding = crypto.constants.RSA_PKCS1_PSS_PADDING;
  signatures[`PSS ${hash}`] = base64(crypto.sign(hash, message, { key: keys.RSA, padding, saltLength: 20 }));
  ciphertexts[hash] = base64(crypto.publicEncrypt({ key: keys.RSA, oaepHash: hash, oaepLabel: message }, message));
}

const folder = mkdtempSync(`${tmpdir()}/fixtures-`);
writeFileSync(`${folder}/key.pem`, keys["P-256"].export({ type: "pkcs8", format: "pem" }));
const certificate = `${execFileSync("openssl", ["req", "-x509", "-key", `${folder}/key.pem`, "-subj", "/CN=test"])}`;
rmSync(folder, { recursive: true });

const text = Array.from({ length: 200 }, (_, index) => `The line ${index % 17} of the text.`).join("\n");
const zeros = Buffer.alloc(2 ** 24);
const each = (object, convert) => Object.fromEntries(Object.entries(object).map(([name, key]) => [name, convert(key)]));
const fixtures = {
  keys: each(keys, der),
  peers: each(peers, (key) => base64(crypto.createPublicKey(key).export({ type: "spki", format: "der" }))),
  refusedKeys: each(
    {
      secp256k1: generate("ec", { namedCurve: "secp256k1" }),
      Ed448: generate("ed448"),
      512: generate("rsa", { modulusLength: 512 }),
    },
    der,
  ),
  signatures,
  ciphertexts,
  certificate,
  compressed: each(
    {
      gzip: zlib.gzipSync(text),
      deflate: zlib.deflateSync(text),
      "deflate-raw": zlib.deflateRawSync(text),
      brotli: zlib.brotliCompressSync(text),
      dictionary: zlib.deflateSync(text, { dictionary: Buffer.from("The line of the text.") }),
      brotliZeros: zlib.brotliCompressSync(zeros),
      gzipZerosTwice: zlib.gzipSync(zlib.gzipSync(zeros)),
    },
    base64,
  ),
};
writeFileSync("fixtures.json", `${JSON.stringify(fixtures, null, 2)}\n`);
