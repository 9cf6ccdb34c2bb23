import {
  damaged,
  describeKey,
  each,
  failures,
  fixtures,
  hex,
  message,
  messages,
  pattern,
  sorted,
  text,
  unbase64,
  utf8,
} from "./crypto/support.mjs";

const { subtle } = crypto;
const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];
const CURVES = ["P-256", "P-384", "P-521"];
const SIGN = [["sign"], ["verify"]];
const USAGES = {
  "RSA-OAEP": [
    ["decrypt", "unwrapKey"],
    ["encrypt", "wrapKey"],
  ],
  ECDH: [["deriveBits", "deriveKey"], []],
  X25519: [["deriveBits", "deriveKey"], []],
};
const RS256 = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
const ES256 = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

const fromPkcs8 = (base64, algorithm, usages = ["sign"]) =>
  subtle.importKey("pkcs8", unbase64(base64), algorithm, true, usages);

async function pairFor(algorithm) {
  const [privateUsages, publicUsages] = USAGES[algorithm.name] ?? SIGN;
  const kind = algorithm.name.startsWith("RSA") ? "RSA" : (algorithm.namedCurve ?? algorithm.name);
  const privateKey = await fromPkcs8(fixtures.keys[kind], algorithm, privateUsages);
  const { kty, crv, n, e, x, y } = await subtle.exportKey("jwk", privateKey);
  return {
    privateKey,
    publicKey: await subtle.importKey("jwk", { kty, crv, n, e, x, y }, algorithm, true, publicUsages),
  };
}

function verdicts(params, key, signature) {
  const verify = (given, data) => subtle.verify(params, key, given, data);
  return Promise.all([
    verify(signature, message),
    verify(damaged(signature), message),
    verify(signature, utf8("other")),
    verify(pattern(5), message),
    verify(new Uint8Array(signature.byteLength), message),
  ]);
}

/** Exports a pair in each format, and imports each result again. */
async function formats(algorithm) {
  const { privateKey, publicKey } = await pairFor(algorithm);
  const through = async (format, key) => {
    const exported = await subtle.exportKey(format, key);
    const again = await subtle.importKey(format, exported, algorithm, true, key.usages);
    const der = await subtle.exportKey(key.type === "public" ? "spki" : "pkcs8", again);
    // Versions of Node.js differ in the `alg` of Ed25519.
    const members = algorithm.name === "Ed25519" ? { ...exported, alg: null } : exported;
    return [format === "jwk" ? sorted(members) : hex(exported), describeKey(again), hex(der)];
  };
  return {
    private: await each(["pkcs8", "jwk"], (format) => through(format, privateKey)),
    public: await each(algorithm.hash ? ["spki", "jwk"] : ["spki", "jwk", "raw"], (format) =>
      through(format, publicKey),
    ),
  };
}

const agreement = (curve) => (curve === "X25519" ? { name: curve } : { name: "ECDH", namedCurve: curve });
const peerOn = (curve) => subtle.importKey("spki", unbase64(fixtures.peers[curve]), agreement(curve), true, []);

export const cases = {
  "RSA's formats": () =>
    each(["RSASSA-PKCS1-v1_5", "RSA-PSS", "RSA-OAEP"], (name) => formats({ name, hash: "SHA-384" })),
  "the NIST curves' formats": () => each(CURVES, (namedCurve) => formats({ name: "ECDSA", namedCurve })),
  "the 25519 formats": () => each(["Ed25519", "X25519"], (name) => formats({ name })),
  "a compressed point": async () => {
    const point = new Uint8Array(await subtle.exportKey("raw", await peerOn("P-256")));
    const compressed = Uint8Array.of(2 + (point[64] & 1), ...point.subarray(1, 33));
    return (await subtle.exportKey("jwk", await subtle.importKey("raw", compressed, agreement("P-256"), true, []))).y;
  },
  "RSASSA-PKCS1-v1_5": () =>
    each(HASHES, async (hash) => {
      const { privateKey, publicKey } = await pairFor({ ...RS256, hash });
      const signature = await subtle.sign(RS256.name, privateKey, message);
      return [hex(signature), await verdicts(RS256.name, publicKey, signature)];
    }),
  "RSA-PSS": () =>
    each(HASHES, async (hash) => {
      const { privateKey, publicKey } = await pairFor({ name: "RSA-PSS", hash });
      const salted = { name: "RSA-PSS", saltLength: 20 };
      const fromNode = unbase64(fixtures.signatures[`PSS ${hash}`]);
      return {
        unsalted: hex(await subtle.sign({ ...salted, saltLength: 0 }, privateKey, message)),
        own: await subtle.verify(salted, publicKey, await subtle.sign(salted, privateKey, message), message),
        fromNode: await verdicts(salted, publicKey, fromNode),
        otherSalt: await subtle.verify({ ...salted, saltLength: 19 }, publicKey, fromNode, message),
      };
    }),
  "RSA-OAEP": () =>
    each(HASHES, async (hash) => {
      const { privateKey, publicKey } = await pairFor({ name: "RSA-OAEP", hash });
      const [first, second] = [
        await subtle.encrypt("RSA-OAEP", publicKey, message),
        await subtle.encrypt("RSA-OAEP", publicKey, message),
      ];
      return {
        fromNode: text(
          await subtle.decrypt({ name: "RSA-OAEP", label: message }, privateKey, unbase64(fixtures.ciphertexts[hash])),
        ),
        own: text(await subtle.decrypt("RSA-OAEP", privateKey, first)),
        repeats: hex(first) === hex(second),
      };
    }),
  ECDSA: () =>
    each(CURVES, async (namedCurve) => {
      const { privateKey, publicKey } = await pairFor({ name: "ECDSA", namedCurve });
      return each(["SHA-1", "SHA-256", "SHA-512"], async (hash) => {
        const params = { name: "ECDSA", hash };
        const own = await subtle.sign(params, privateKey, message);
        const fromNode = await verdicts(params, publicKey, unbase64(fixtures.signatures[`${namedCurve} ${hash}`]));
        return [own.byteLength, await subtle.verify(params, publicKey, own, message), fromNode];
      });
    }),
  "ECDSA takes no nonce from the run's random numbers": async () => {
    const { privateKey } = await pairFor(ES256);
    const sign = async (data) => hex(await subtle.sign(ES256, privateKey, data));
    const [first, again, other] = [await sign(message), await sign(message), await sign(utf8("other"))];
    return { repeats: first === again, sharesNonce: first.slice(0, 64) === other.slice(0, 64) };
  },
  Ed25519: async () => {
    const { privateKey, publicKey } = await pairFor({ name: "Ed25519" });
    const signature = await subtle.sign("Ed25519", privateKey, message);
    return [hex(signature), await verdicts("Ed25519", publicKey, signature)];
  },
  "ECDH and X25519": () =>
    each([...CURVES, "X25519"], async (curve) => {
      const { privateKey } = await pairFor(agreement(curve));
      const params = { ...agreement(curve), public: await peerOn(curve) };
      const key = await subtle.deriveKey(params, privateKey, { name: "AES-GCM", length: 128 }, true, ["encrypt"]);
      const forHkdf = await subtle.deriveKey(params, privateKey, "HKDF", false, ["deriveBits"]);
      const expanded = await subtle.deriveBits(
        { name: "HKDF", hash: "SHA-1", salt: message, info: message },
        forHkdf,
        64,
      );
      return [await subtle.deriveBits(params, privateKey, null), await subtle.exportKey("raw", key), expanded].map(hex);
    }),
  "generateKey on curves": () =>
    each([...CURVES, "Ed25519", "X25519"], async (curve) => {
      const algorithm = curve === "Ed25519" ? { name: curve } : agreement(curve);
      const generate = () => subtle.generateKey(algorithm, false, (USAGES[algorithm.name] ?? SIGN).flat());
      const [one, other] = [await generate(), await generate()];
      const described = [describeKey(one.publicKey), describeKey(one.privateKey)];
      if (curve === "Ed25519") {
        const signature = await subtle.sign(curve, one.privateKey, message);
        return [
          described,
          await verdicts(curve, one.publicKey, signature),
          await subtle.verify(curve, other.publicKey, signature, message),
        ];
      }
      const agree = async (own, peer) =>
        hex(await subtle.deriveBits({ ...algorithm, public: peer.publicKey }, own.privateKey, 256));
      return [
        described,
        (await agree(one, other)) === (await agree(other, one)),
        (await agree(one, other)) === (await agree(one, one)),
      ];
    }),
  "generateKey for RSA": async () => {
    const algorithm = { ...RS256, modulusLength: 1024, publicExponent: Uint8Array.of(1, 0, 1) };
    const { privateKey, publicKey } = await subtle.generateKey(algorithm, true, ["sign", "verify"]);
    return [
      describeKey(privateKey),
      describeKey(publicKey),
      await verdicts(RS256, publicKey, await subtle.sign(RS256, privateKey, message)),
    ];
  },
  "bad input": async () => {
    const rsa = await pairFor(RS256);
    const oaep = await pairFor({ name: "RSA-OAEP", hash: "SHA-256" });
    const pss = await pairFor({ name: "RSA-PSS", hash: "SHA-256" });
    const ecdh = await pairFor(agreement("P-256"));
    const x25519 = await pairFor(agreement("X25519"));
    const jwk = await subtle.exportKey("jwk", (await pairFor(ES256)).publicKey);
    const fromJwk = (members) => subtle.importKey("jwk", { ...jwk, ...members }, ES256, true, ["verify"]);
    const generateRsa = (...exponent) =>
      subtle.generateKey({ ...RS256, modulusLength: 1024, publicExponent: Uint8Array.of(...exponent) }, true, ["sign"]);
    return failures({
      "noise as PKCS #8": () => subtle.importKey("pkcs8", pattern(100), RS256, true, ["sign"]),
      "nothing as SPKI": () => subtle.importKey("spki", pattern(0), RS256, true, ["verify"]),
      "a key of another type": () => fromPkcs8(fixtures.keys["P-256"], RS256),
      "a key on another curve": () => fromPkcs8(fixtures.keys["P-384"], ES256),
      "a private key that verifies": () => fromPkcs8(fixtures.keys.RSA, RS256, ["verify"]),
      "a private key with no usage": () => fromPkcs8(fixtures.keys.RSA, RS256, []),
      "RSA from raw": () => subtle.importKey("raw", message, RS256, true, ["verify"]),
      "no curve": () => fromPkcs8(fixtures.keys["P-256"], "ECDSA"),
      "unknown curve": () => subtle.generateKey({ ...ES256, namedCurve: "P-224" }, true, ["sign"]),
      "a point off the curve": () => fromJwk({ y: jwk.x }),
      "JWK crv": () => fromJwk({ crv: "P-384" }),
      "JWK alg": () => fromJwk({ alg: "ES384" }),
      "JWK kty": () => fromJwk({ kty: "OKP" }),
      "a short Ed25519 key": () => subtle.importKey("raw", pattern(31), "Ed25519", true, ["verify"]),
      "sign with a public key": () => subtle.sign(RS256, rsa.publicKey, message),
      "a private key as SPKI": () => subtle.exportKey("spki", rsa.privateKey),
      "a public key as PKCS #8": () => subtle.exportKey("pkcs8", rsa.publicKey),
      "no salt length": () => subtle.sign("RSA-PSS", pss.privateKey, message),
      "a huge salt": () => subtle.sign({ name: "RSA-PSS", saltLength: 2 ** 31 - 1 }, pss.privateKey, message),
      "too much to encrypt": () => subtle.encrypt("RSA-OAEP", oaep.publicKey, pattern(191)),
      "no label": () => subtle.decrypt("RSA-OAEP", oaep.privateKey, unbase64(fixtures.ciphertexts["SHA-256"])),
      "a ciphertext above the modulus": () =>
        subtle.decrypt("RSA-OAEP", oaep.privateKey, new Uint8Array(256).fill(255)),
      "an even exponent": () => generateRsa(4),
      "an exponent of 1": () => generateRsa(1),
      "a pair with no private usage": () => subtle.generateKey(ES256, true, ["verify"]),
      "a peer on another curve": async () =>
        subtle.deriveBits({ name: "ECDH", public: await peerOn("P-384") }, ecdh.privateKey, 8),
      "a private key as the peer": () =>
        subtle.deriveBits({ name: "ECDH", public: ecdh.privateKey }, ecdh.privateKey, 8),
      "more bits than the curve has": () =>
        subtle.deriveBits({ name: "ECDH", public: ecdh.publicKey }, ecdh.privateKey, 264),
      "a peer of small order": async () => {
        const zero = await subtle.importKey("raw", new Uint8Array(32), "X25519", true, []);
        return subtle.deriveBits({ name: "X25519", public: zero }, x25519.privateKey, 8);
      },
    });
  },
  "a damaged key is refused or imported, and never traps": async () => {
    const names = new Set();
    for (const [kind, algorithm, stride] of [
      ["RSA", RS256, 37],
      ["P-256", ES256, 1],
      ["Ed25519", "Ed25519", 1],
    ]) {
      const der = unbase64(fixtures.keys[kind]);
      for (let index = 0; index < der.length; index += index < 40 ? 1 : stride) {
        for (const bytes of [damaged(der, index), der.subarray(0, index)]) {
          await subtle.importKey("pkcs8", bytes, algorithm, true, ["sign"]).catch((error) => names.add(error.name));
        }
      }
    }
    return [...names].sort();
  },
  "what is refused": () =>
    messages({
      secp256k1: () => fromPkcs8(fixtures.refusedKeys.secp256k1, ES256),
      small: () => fromPkcs8(fixtures.refusedKeys[512], RS256),
      large: () =>
        subtle.generateKey({ ...RS256, modulusLength: 16384, publicExponent: Uint8Array.of(3) }, true, ["sign"]),
      Ed448: () => subtle.sign("Ed448", null, message),
    }),
  "no Ed25519 signature is valid for a key of small order": async () => {
    const identity = new Uint8Array(64).fill(1, 0, 1);
    const key = await subtle.importKey("raw", identity.subarray(0, 32), "Ed25519", true, ["verify"]);
    return subtle.verify("Ed25519", key, identity, message);
  },
};

export const expected = {
  "no Ed25519 signature is valid for a key of small order": false,
  "ECDSA takes no nonce from the run's random numbers": { repeats: true, sharesNonce: false },
  "a damaged key is refused or imported, and never traps": ["DataError", "NotSupportedError"],
  "what is refused": {
    secp256k1: "Keys of type secp256k1 are not supported. Use RSA, P-256, P-384, P-521, Ed25519 or X25519.",
    small: "An RSA key of 512 bits is not supported. Use one of 1024 to 8192 bits.",
    large: "An RSA key of 16384 bits is not supported. Use one of 1024 to 8192 bits.",
    Ed448: "The algorithm Ed448 is not supported here. Use HMAC, RSASSA-PKCS1-v1_5, RSA-PSS, ECDSA, Ed25519.",
  },
};
