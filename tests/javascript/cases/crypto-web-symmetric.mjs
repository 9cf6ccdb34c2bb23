import { damaged, describeKey, each, failures, hex, message, pattern, sorted, utf8 } from "./crypto/support.mjs";

const { subtle } = crypto;
const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];
const CRYPT = ["encrypt", "decrypt"];
const WRAP = ["wrapKey", "unwrapKey"];
const HMAC = { name: "HMAC", hash: "SHA-256" };
const raw = (algorithm, size, usages, extractable = true) =>
  subtle.importKey("raw", pattern(size), algorithm, extractable, usages);
const base = (name) => raw(name, 11, ["deriveBits", "deriveKey"], false);

async function roundTrip(params, keySize, size) {
  const key = await raw(params.name, keySize, CRYPT);
  const ciphertext = await subtle.encrypt(params, key, pattern(size));
  return [hex(ciphertext), hex(await subtle.decrypt(params, key, ciphertext))];
}

const atEachSize = (params) =>
  each([16, 24, 32], (keySize) => each([0, 1, 15, 16, 17, 48, 100], (size) => roundTrip(params, keySize, size)));

export const cases = {
  "the globals": async () => ({
    tags: [crypto, subtle, await raw(HMAC, 4, ["sign"])].map(String),
    instances: [crypto instanceof Crypto, subtle instanceof SubtleCrypto, crypto.subtle === subtle],
    constructors: await failures({
      Crypto: () => new Crypto(),
      Subtle: () => new SubtleCrypto(),
      Key: () => new CryptoKey(),
    }),
  }),
  digest: () =>
    each(HASHES, (hash) => each([0, 55, 64, 1000], async (size) => hex(await subtle.digest(hash, pattern(size))))),
  "digest takes any view, and a name in any case": async () => {
    const { buffer } = pattern(16);
    const inputs = [buffer, new DataView(buffer, 3, 5), new Uint32Array(buffer, 4, 2), new Uint8Array(buffer, 15)];
    return Promise.all(inputs.map(async (input) => hex(await subtle.digest({ name: "sha-256" }, input))));
  },
  "digest has MD5": async () => hex(await subtle.digest("MD5", utf8("abc"))),
  "data is read during the call": async () => {
    const data = pattern(8);
    const result = subtle.digest("SHA-1", data);
    data.fill(0);
    return hex(await result);
  },
  HMAC: () =>
    each(HASHES, (hash) =>
      each([1, 64, 65, 128, 129], async (size) => {
        const key = await raw({ name: "HMAC", hash }, size, ["sign", "verify"]);
        const mac = await subtle.sign("HMAC", key, message);
        const verdicts = [mac, damaged(mac), mac.slice(0, 8), new Uint8Array()].map((given) =>
          subtle.verify("HMAC", key, given, message),
        );
        return [hex(mac), ...(await Promise.all(verdicts))];
      }),
    ),
  "AES-CBC": () => atEachSize({ name: "AES-CBC", iv: pattern(16) }),
  "AES-CTR": () => atEachSize({ name: "AES-CTR", counter: pattern(16), length: 64 }),
  "AES-GCM": () => atEachSize({ name: "AES-GCM", iv: pattern(12), additionalData: pattern(21) }),
  "AES-CTR wraps within its counter's bits": () =>
    each([2, 7, 32, 128], (length) =>
      roundTrip({ name: "AES-CTR", counter: new Uint8Array(16).fill(255), length }, 16, 64),
    ),
  "AES-GCM with other IVs and tags": () =>
    each([13, 16, 60], (size) =>
      each([32, 96, 120], (tagLength) => roundTrip({ name: "AES-GCM", iv: pattern(size), tagLength }, 32, 33)),
    ),
  "AES over many blocks": () =>
    each(["AES-CBC", "AES-CTR", "AES-GCM"], async (name) => {
      const both = await roundTrip({ name, iv: pattern(16), counter: pattern(16), length: 32 }, 32, 2500);
      return hex(await subtle.digest("SHA-1", utf8(both.join())));
    }),
  HKDF: () =>
    each(HASHES, (hash) =>
      each([8, 256, 1048], async (length) =>
        hex(
          await subtle.deriveBits(
            { name: "HKDF", hash, salt: pattern(length % 3), info: message },
            await base("HKDF"),
            length,
          ),
        ),
      ),
    ),
  PBKDF2: () =>
    each(HASHES, (hash) =>
      each([1, 50], async (iterations) =>
        hex(await subtle.deriveBits({ name: "PBKDF2", hash, salt: message, iterations }, await base("PBKDF2"), 600)),
      ),
    ),
  deriveKey: async () => {
    const params = { name: "HKDF", hash: "SHA-256", salt: message, info: message };
    const derive = async (type, usages) => {
      const key = await subtle.deriveKey(params, await base("HKDF"), type, true, usages);
      return [describeKey(key), hex(await subtle.exportKey("raw", key))];
    };
    return [
      await derive({ name: "AES-GCM", length: 192 }, CRYPT),
      await derive(HMAC, ["sign"]),
      await derive({ ...HMAC, length: 80 }, ["sign"]),
    ];
  },
  generateKey: async () => {
    const generate = async (algorithm, usages) => {
      const keys = [
        await subtle.generateKey(algorithm, true, usages),
        await subtle.generateKey(algorithm, true, usages),
      ];
      const [first, second] = await Promise.all(keys.map((key) => subtle.exportKey("raw", key)));
      return [describeKey(keys[0]), first.byteLength, hex(first) === hex(second)];
    };
    return [
      await generate({ name: "aes-kw", length: 128 }, WRAP),
      await generate(HMAC, ["sign"]),
      await generate({ name: "HMAC", hash: "SHA-384" }, ["verify"]),
    ];
  },
  "a secret key as a JWK": () =>
    each(["AES-CBC", "AES-GCM", "AES-KW", "HMAC"], async (name) => {
      const algorithm = { name, hash: "SHA-512" };
      const usages = name === "HMAC" ? ["sign"] : ["wrapKey"];
      const jwk = await subtle.exportKey("jwk", await raw(algorithm, 32, usages));
      const key = await subtle.importKey("jwk", jwk, algorithm, true, usages);
      return [sorted(jwk), describeKey(key), hex(await subtle.exportKey("raw", key))];
    }),
  "wrapKey and unwrapKey": () =>
    each(["AES-KW", "AES-GCM", "AES-CBC"], (name) =>
      each(name === "AES-KW" ? ["raw"] : ["raw", "jwk"], async (format) => {
        const params = { name, iv: pattern(16) };
        const wrapper = await raw(name, 24, WRAP);
        const wrapped = await subtle.wrapKey(format, await raw(HMAC, 40, ["sign"]), wrapper, params);
        const key = await subtle.unwrapKey(format, wrapped, wrapper, params, HMAC, true, ["sign"]);
        return [format === "raw" && hex(wrapped), hex(await subtle.exportKey("raw", key))];
      }),
    ),
  "AES-KW wraps a JWK of any length": async () => {
    const wrapper = await raw("AES-KW", 16, WRAP);
    const wrapped = await subtle.wrapKey("jwk", await raw(HMAC, 2, ["sign"]), wrapper, "AES-KW");
    return hex(
      await subtle.exportKey("raw", await subtle.unwrapKey("jwk", wrapped, wrapper, "AES-KW", HMAC, true, ["sign"])),
    );
  },
  "a key is a copy, and a clone works": async () => {
    const bytes = pattern(8);
    const key = await subtle.importKey("raw", bytes, HMAC, true, ["sign"]);
    bytes.fill(0);
    new Uint8Array(await subtle.exportKey("raw", key)).fill(0);
    return hex(await subtle.sign("HMAC", structuredClone({ key }).key, message));
  },
  "changing a key's properties gives it no new powers": async () => {
    const key = await raw(HMAC, 8, ["verify"]);
    key.usages.push("sign");
    return failures({ sign: () => subtle.sign("HMAC", key, message) });
  },
  "errors that Node.js 20 misnames": async () => {
    const wrapper = await raw("AES-KW", 16, WRAP);
    return failures({
      "unsuitable format": () => subtle.importKey("spki", message, HMAC, true, ["sign"]),
      "not extractable": async () => subtle.exportKey("raw", await raw(HMAC, 4, ["sign"], false)),
      "wrap what is not extractable": async () =>
        subtle.wrapKey("raw", await raw(HMAC, 16, ["sign"], false), wrapper, "AES-KW"),
    });
  },
  "bad input": async () => {
    const gcm = { name: "AES-GCM", iv: pattern(12) };
    const cbc = { name: "AES-CBC", iv: pattern(16) };
    const [gcmKey, cbcKey, ctrKey] = await Promise.all(
      ["AES-GCM", "AES-CBC", "AES-CTR"].map((name) => raw(name, 16, CRYPT)),
    );
    const wrapper = await raw("AES-KW", 16, WRAP);
    const sealed = await subtle.encrypt(gcm, gcmKey, message);
    const hkdf = { name: "HKDF", hash: "SHA-1", salt: message, info: message };
    const jwk = (members) => subtle.importKey("jwk", { kty: "oct", k: "AAAA", ...members }, HMAC, true, ["sign"]);
    return failures({
      "unknown hash": () => subtle.digest("SHA-2", message),
      "text as data": () => subtle.digest("SHA-1", "text"),
      "no name": () => subtle.encrypt({}, gcmKey, message),
      "no such operation": () => subtle.sign("AES-GCM", gcmKey, message),
      "no key": () => subtle.encrypt(gcm, pattern(16), message),
      "another algorithm's key": () => subtle.encrypt(gcm, cbcKey, message),
      "not a usage of the key": async () => subtle.decrypt(gcm, await raw("AES-GCM", 16, ["encrypt"]), sealed),
      "no IV": () => subtle.encrypt("AES-GCM", gcmKey, message),
      "empty IV": () => subtle.encrypt({ ...gcm, iv: pattern(0) }, gcmKey, message),
      "short IV": () => subtle.encrypt({ ...cbc, iv: pattern(12) }, cbcKey, message),
      "tag length": () => subtle.encrypt({ ...gcm, tagLength: 40 }, gcmKey, message),
      "changed tag": () => subtle.decrypt(gcm, gcmKey, damaged(sealed)),
      "changed ciphertext": () => subtle.decrypt(gcm, gcmKey, damaged(sealed, 0)),
      "other additional data": () => subtle.decrypt({ ...gcm, additionalData: message }, gcmKey, sealed),
      "shorter than a tag": () => subtle.decrypt(gcm, gcmKey, message),
      "bad padding": () => subtle.decrypt(cbc, cbcKey, pattern(16)),
      "part of a block": () => subtle.decrypt(cbc, cbcKey, pattern(17)),
      "no block": () => subtle.decrypt(cbc, cbcKey, pattern(0)),
      "counter of no bits": () => subtle.encrypt({ name: "AES-CTR", counter: pattern(16), length: 0 }, ctrKey, message),
      "counter repeats": () =>
        subtle.encrypt({ name: "AES-CTR", counter: pattern(16), length: 2 }, ctrKey, pattern(65)),
      "AES key size": () => raw("AES-GCM", 17, CRYPT),
      "AES length": () => subtle.generateKey({ name: "AES-GCM", length: 100 }, true, CRYPT),
      "empty HMAC key": () => raw(HMAC, 0, ["sign"]),
      "HMAC length": () => raw({ ...HMAC, length: 8 }, 4, ["sign"]),
      "HMAC without a hash": () => raw("HMAC", 4, ["sign"]),
      "unsuitable usage": () => raw("AES-GCM", 16, ["sign"]),
      "unknown usage": () => raw("AES-GCM", 16, ["fly"]),
      "no usage": () => raw("AES-GCM", 16, []),
      "unknown format": () => subtle.importKey("pem", message, HMAC, true, ["sign"]),
      "wrap an odd size": async () => subtle.wrapKey("raw", await raw(HMAC, 17, ["sign"]), wrapper, "AES-KW"),
      "unwrap noise": () => subtle.unwrapKey("raw", pattern(24), wrapper, "AES-KW", HMAC, true, ["sign"]),
      "wrap with a key for encryption": () => subtle.wrapKey("raw", cbcKey, gcmKey, gcm),
      "extractable HKDF key": () => raw("HKDF", 4, ["deriveBits"]),
      "odd bits": async () => subtle.deriveBits(hkdf, await base("HKDF"), 9),
      "too many bits": async () => subtle.deriveBits(hkdf, await base("HKDF"), 255 * 160 + 8),
      "no iterations": async () =>
        subtle.deriveBits({ ...hkdf, name: "PBKDF2", iterations: 0 }, await base("PBKDF2"), 8),
      "JWK kty": () => jwk({ kty: "RSA" }),
      "JWK alg": () => jwk({ alg: "HS512" }),
      "JWK use": () => jwk({ use: "enc" }),
      "JWK key_ops": () => jwk({ key_ops: ["verify"] }),
      "JWK ext": () => jwk({ ext: false }),
    });
  },
};

export const expected = {
  "errors that Node.js 20 misnames": {
    "unsuitable format": "NotSupportedError",
    "not extractable": "InvalidAccessError",
    "wrap what is not extractable": "InvalidAccessError",
  },
  "digest has MD5": "900150983cd24fb0d6963f7d28e17f72",
  "AES-KW wraps a JWK of any length": "030a",
  "changing a key's properties gives it no new powers": { sign: "InvalidAccessError" },
};
