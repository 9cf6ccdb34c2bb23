import { Buffer } from "node:buffer";
import crypto, { createCipheriv, createDecipheriv, createHash, createHmac } from "node:crypto";
import { Readable, Transform } from "node:stream";
import { buffer as collect } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { codes, damaged, each, failures, hex, message, messages, pattern } from "./crypto/support.mjs";

const HASHES = "md5 sha1 sha224 sha256 sha384 sha512 sha512-224 sha512-256 sha3-224 sha3-256 sha3-384 sha3-512".split(
  " ",
);
const EXPORTS =
  `Certificate Cipher Cipheriv Decipher Decipheriv DiffieHellman DiffieHellmanGroup ECDH Hash Hmac KeyObject Sign
  Verify X509Certificate checkPrime checkPrimeSync constants createCipheriv createDecipheriv createDiffieHellman
  createDiffieHellmanGroup createECDH createHash createHmac createPrivateKey createPublicKey createSecretKey createSign
  createVerify diffieHellman generateKey generateKeyPair generateKeyPairSync generateKeySync generatePrime generatePrimeSync
  getCipherInfo getCiphers getCurves getDiffieHellman getFips getHashes getRandomValues hash hkdf hkdfSync pbkdf2 pbkdf2Sync
  privateDecrypt privateEncrypt publicDecrypt publicEncrypt randomBytes randomFill randomFillSync randomInt randomUUID scrypt
  scryptSync secureHeapUsed setEngine setFips sign subtle timingSafeEqual verify webcrypto`.split(/\s+/);

const settings = (name, ivSize = 16) => [
  name,
  pattern(Number(/\d+/.exec(name)) / 8),
  name.endsWith("ecb") ? null : pattern(ivSize),
];
const gcm = settings("aes-256-gcm", 12);
const cbc = settings("aes-128-cbc");

/** Gives the output of each call, which shows how much is held back. */
function inPieces(cipher, data) {
  const cuts = [0, 1, 1, 16, 32, 37, data.length];
  return [...cuts.slice(1).map((end, index) => cipher.update(data.subarray(cuts[index], end))), cipher.final()];
}

function used(cipher, data = message) {
  cipher.update(data);
  cipher.final();
  return cipher;
}

export const cases = {
  "has every export": async () => {
    const named = await import("node:crypto");
    return EXPORTS.map((name) => [typeof crypto[name], named[name] === crypto[name]].join());
  },
  "is the same WebCrypto": () => [crypto.webcrypto === globalThis.crypto, crypto.subtle === globalThis.crypto.subtle],
  "hashes and HMACs": () =>
    each(HASHES, (name) => [
      crypto.getHashes().includes(name),
      createHash(name).update("é").update(pattern(300)).digest("hex"),
      crypto.hash(name, "text"),
      ...[0, 72, 137, 145].map((size) => createHmac(name, pattern(size)).update("text").digest("base64")),
    ]),
  "other names of hashes": () =>
    each(
      ["SHA256", "SHA-256", "RSA-SHA256", "sha2-384", "sha1WithRSAEncryption", "RSA-SHA512/256", "SHA3-256", "MD5"],
      (name) => createHash(name).digest("hex"),
    ),
  encodings: () => ({
    input: [
      ["6162", "hex"],
      ["YWI", "base64"],
      ["ÿ", "latin1"],
      ["ab", "utf16le"],
      ["\ud800"],
      ["é", "unknown"],
      [new DataView(message.buffer, 2)],
    ].map((input) =>
      createHash("md5")
        .update(...input)
        .digest("hex"),
    ),
    output: ["base64url", "binary", "buffer", undefined].map((encoding) => createHash("md5").digest(encoding)),
    oneShot: [crypto.hash("md5", message, "buffer"), crypto.hash("md5", message, "base64")],
    keys: [createHmac("md5", "6162", { encoding: "hex" }), createHmac("md5", crypto.createSecretKey("ab"))].map(
      (hmac) => hmac.digest("hex"),
    ),
  }),
  "a copy goes its own way": () => {
    const hash = createHash("sha1").update("a");
    return [hash.copy().update("b").digest("hex"), hash.update("c").digest("hex")];
  },
  "an HMAC's second digest is empty": () => {
    const hmac = createHmac("sha1", "key");
    return [hmac.digest("hex"), hmac.digest("hex")];
  },
  "a hash is a stream": async () => {
    const written = createHash("sha1");
    written.write("a");
    written.end("62", "hex");
    const piped = createHash("sha1");
    await pipeline(Readable.from(["a", "b"]), piped);
    const hmac = await collect(Readable.from(["a", "b"]).pipe(createHmac("sha1", "key")));
    return [
      written instanceof Transform,
      written instanceof crypto.Hash,
      hex(written.read()),
      piped.digest("hex"),
      hex(hmac),
    ];
  },
  "AWS's signature, version 4": () => {
    const hmac = (key, text) => createHmac("sha256", key).update(text, "utf8").digest();
    return ["20150830", "us-east-1", "iam", "aws4_request", "request"].reduce(hmac, "AWS4secret").toString("hex");
  },
  derivations: async () => ({
    pbkdf2: [
      crypto.pbkdf2Sync("é", "salt", 20, 70, "sha512"),
      await promisify(crypto.pbkdf2)(message, "", 1, 5, "sha1"),
    ].map(hex),
    hkdf: [
      crypto.hkdfSync("sha256", "key", "", "info", 33),
      await promisify(crypto.hkdf)("sha1", crypto.createSecretKey(message), "s", "", 5),
    ].map((key) => `${key} ${hex(key)}`),
    scrypt: [
      crypto.scryptSync("word", "salt", 70, { N: 16, r: 2, p: 3 }),
      crypto.scryptSync("", "", 0, { cost: 2 }),
      await promisify(crypto.scrypt)("word", "salt", 8),
    ].map(hex),
  }),
  "random bytes and numbers": async () => {
    const words = crypto.randomFillSync(new Uint32Array(12), 4, 4);
    const filled = await promisify(crypto.randomFill)(Buffer.alloc(32), 16);
    const long = crypto.randomBytes(70_000);
    return {
      lengths: [
        Buffer.isBuffer(long),
        long.length,
        crypto.randomBytes(0).length,
        (await promisify(crypto.randomBytes)(3)).length,
      ],
      differs: hex(long.subarray(0, 16)) !== hex(long.subarray(65_536, 65_552)),
      isDrawn: [
        words.subarray(0, 4),
        words.subarray(4, 8),
        words.subarray(8),
        filled.subarray(0, 16),
        filled.subarray(16),
        long.subarray(-16),
      ].map((part) => part.some(Boolean)),
      ints: [...new Set(Array.from({ length: 300 }, () => crypto.randomInt(-1, 3)))].sort(),
      only: [crypto.randomInt(1), await promisify(crypto.randomInt)(5, 6)],
      uuid: /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/.test(crypto.randomUUID()),
    };
  },
  "a callback comes after the call returns": async () => {
    const order = [];
    const called = new Promise((resolve) => crypto.randomBytes(1, () => resolve(order.push("callback"))));
    order.push("returned");
    await called;
    return order;
  },
  timingSafeEqual: () =>
    [message, damaged(message), message.buffer].map((other) => crypto.timingSafeEqual(message, other)),
  "ciphers, in pieces": () =>
    each(["aes-128-ecb", "aes-192-cbc", "aes256", "AES-128-CTR", "aes-192-gcm"], (name) =>
      each([48, 50], (size) => {
        const cipher = createCipheriv(...settings(name));
        const pieces = inPieces(cipher, pattern(size));
        const decipher = createDecipheriv(...settings(name));
        if (name.endsWith("gcm")) decipher.setAuthTag(cipher.getAuthTag());
        return [pieces.map(hex), inPieces(decipher, Buffer.concat(pieces)).map(hex)];
      }),
    ),
  "ciphers, with text": () =>
    each(["hex", "base64"], (encoding) => {
      const cipher = createCipheriv(...cbc);
      const sealed = cipher.update("fifteen letters€ and more", "utf8", encoding) + cipher.final(encoding);
      const decipher = createDecipheriv(...cbc);
      return [sealed, decipher.update(sealed, encoding, "utf8"), decipher.final("utf8")];
    }),
  "ciphers, without padding": () => {
    const sealed = Buffer.concat(inPieces(createCipheriv(...cbc).setAutoPadding(false), pattern(48)));
    return [hex(sealed), inPieces(createDecipheriv(...cbc).setAutoPadding(false), sealed).map(hex)];
  },
  "GCM with additional data and a short tag": () => {
    const cipher = createCipheriv(...gcm, { authTagLength: 12 })
      .setAAD(pattern(5))
      .setAAD(pattern(30));
    const sealed = Buffer.concat(inPieces(cipher, pattern(40)));
    const decipher = createDecipheriv(...gcm).setAuthTag(cipher.getAuthTag().toString("hex"), "hex");
    decipher.setAAD(Buffer.concat([pattern(5), pattern(30)]));
    return [sealed, cipher.getAuthTag(), Buffer.concat(inPieces(decipher, sealed))].map(hex);
  },
  "key wrapping": () => {
    const wrap = ["aes128-wrap", pattern(16), Buffer.alloc(8, 0xa6)];
    const cipher = createCipheriv(...wrap);
    const wrapped = Buffer.concat([cipher.update(pattern(32)), cipher.final()]);
    return [hex(wrapped), hex(createDecipheriv(...wrap).update(wrapped))];
  },
  "a cipher is a stream": async () =>
    `${await collect(
      Readable.from(["one ", "two"])
        .pipe(createCipheriv(...cbc))
        .pipe(createDecipheriv(...cbc)),
    )}`,
  "GCM refuses what it cannot authenticate": () =>
    messages({
      "wrong tag": () => used(createDecipheriv(...gcm).setAuthTag(pattern(16))),
      "no tag": () => used(createDecipheriv(...gcm)),
    }),
  "bad input": () => {
    const finished = createHash("sha1");
    finished.digest();
    return codes({
      "no algorithm": () => createHash(),
      "a number as data": () => createHash("sha1").update(1),
      "update after digest": () => finished.update("a"),
      "digest twice": () => finished.digest(),
      "copy after digest": () => finished.copy(),
      "output length": () => createHash("sha1", { outputLength: 4 }),
      "output encoding": () => crypto.hash("sha1", "", "morse"),
      "no HMAC key": () => createHmac("sha1"),
      "negative size": () => crypto.randomBytes(-1),
      "size as text": () => crypto.randomBytes("1"),
      "fill past the end": () => crypto.randomFillSync(pattern(4), 2, 3),
      "empty range": () => crypto.randomInt(3, 3),
      "wide range": () => crypto.randomInt(2 ** 48),
      fraction: () => crypto.randomInt(1.5),
      "unequal lengths": () => crypto.timingSafeEqual(pattern(1), pattern(2)),
      "text to compare": () => crypto.timingSafeEqual("a", "a"),
      "no iterations": () => crypto.pbkdf2Sync("", "", 0, 1, "sha1"),
      "no callback": () => crypto.pbkdf2("", "", 1, 1, "sha1"),
      "key length": () => createCipheriv("aes-256-cbc", pattern(16), pattern(16)),
      "tag length": () => createDecipheriv(...gcm).setAuthTag(pattern(5)),
      "another tag length": () => createDecipheriv(...gcm, { authTagLength: 16 }).setAuthTag(pattern(12)),
      "tag before final": () => createCipheriv(...gcm).getAuthTag(),
      "final twice": () => used(createCipheriv(...cbc)).final(),
      "bad padding": () => used(createDecipheriv(...cbc), pattern(16)),
      "part of a block": () => used(createDecipheriv(...cbc)),
      "part of a block, unpadded": () => used(createCipheriv(...cbc).setAutoPadding(false)),
      // These are last, because Node.js 20 gives their code to the next error from OpenSSL.
      "scrypt's cost": () => crypto.scryptSync("", "", 1, { N: 3 }),
      "scrypt's memory": () => crypto.scryptSync("", "", 1, { N: 2 ** 15 }),
    });
  },
  "bad input that the native code finds": () =>
    failures(
      {
        "IV length": () => createCipheriv("aes-128-cbc", pattern(16), pattern(12)),
        "no IV": () => createCipheriv("aes-128-gcm", pattern(16), null),
        "too much from HKDF": () => crypto.hkdfSync("sha1", "key", "", "", 5101),
      },
      (error) => error.code,
    ),
  "what is refused": () =>
    failures(
      {
        digest: () => createHash("whirlpool"),
        cipher: () => createCipheriv("chacha20-poly1305", pattern(32), pattern(12)),
        function: () => crypto.generatePrimeSync(8),
        class: () => new crypto.X509Certificate(""),
      },
      (error) => error.message.split(" is not supported")[0],
    ),
  "update refuses half a byte of hexadecimal": () =>
    codes({
      hash: () => createHash("sha256").update("abc", "hex"),
      hmac: () => createHmac("sha256", "key").update("abc", "hex"),
      sign: () => crypto.createSign("sha256").update("abc", "hex"),
      cipher: () => createCipheriv(...cbc).update("abc", "hex"),
    }),
};

export const expected = {
  "what is refused": {
    digest: 'The digest "whirlpool"',
    cipher: 'The cipher "chacha20-poly1305"',
    function: "crypto.generatePrimeSync",
    class: "crypto.X509Certificate",
  },
};
