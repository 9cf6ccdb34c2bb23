import { Buffer } from "node:buffer";
import crypto, { constants, createPrivateKey, createPublicKey, createSign, createVerify, KeyObject } from "node:crypto";
import { promisify, types } from "node:util";
import {
  codes,
  damaged,
  each,
  failures,
  fixtures,
  hex,
  message,
  messages,
  pattern,
  sorted,
  unbase64,
} from "./crypto/support.mjs";

const CURVES = ["P-256", "P-384", "P-521"];
const PSS = { padding: constants.RSA_PKCS1_PSS_PADDING };
const fromPkcs8 = (key) => createPrivateKey({ key, encoding: "base64", format: "der", type: "pkcs8" });
const privateKey = (kind) => fromPkcs8(fixtures.keys[kind]);
const publicKey = (kind) => createPublicKey(privateKey(kind));
const pem = (key, type = key.type === "public" ? "spki" : "pkcs8") => key.export({ type, format: "pem" });
const peerOn = (curve) => createPublicKey({ key: unbase64(fixtures.peers[curve]), format: "der", type: "spki" });

function describe(key) {
  const details = key.asymmetricKeyDetails && Object.entries(key.asymmetricKeyDetails).join(";");
  return [
    key.type,
    key.asymmetricKeyType,
    details,
    key.symmetricKeySize,
    key instanceof KeyObject,
    types.isKeyObject(key),
  ];
}

function exported(key, types, create) {
  const jwk = key.export({ format: "jwk" });
  const results = types.map((type) => {
    const der = key.export({ type, format: "der" });
    return [pem(key, type), create(pem(key, type)).equals(key), create({ key: der, format: "der", type }).equals(key)];
  });
  return [describe(key), sorted(jwk), create({ key: jwk, format: "jwk" }).equals(key), results];
}

export const cases = {
  "private keys in each format": () =>
    each(Object.keys(fixtures.keys), (kind) =>
      exported(
        privateKey(kind),
        { R: ["pkcs8", "pkcs1"], P: ["pkcs8", "sec1"] }[kind[0]] ?? ["pkcs8"],
        createPrivateKey,
      ),
    ),
  "public keys in each format": () =>
    each(Object.keys(fixtures.keys), (kind) =>
      exported(publicKey(kind), kind === "RSA" ? ["spki", "pkcs1"] : ["spki"], createPublicKey),
    ),
  "a public key from a private key or a certificate": () => {
    const key = privateKey("P-256");
    const sources = [
      pem(key),
      Buffer.from(pem(key, "sec1")),
      { key: key.export({ format: "jwk" }), format: "jwk" },
      fixtures.certificate,
    ];
    return sources.map((source) => pem(createPublicKey(source)));
  },
  "PEM among other text": () => {
    const key = privateKey("P-256");
    const texts = [`A comment\n${fixtures.certificate}${pem(key)}`, pem(key).replaceAll("\n", "\r\n"), pem(key).trim()];
    return texts.map((text) => createPrivateKey(text).equals(key));
  },
  "secret keys": async () => {
    const key = crypto.createSecretKey("6162", "hex");
    key.export().fill(0);
    const generated = [
      crypto.generateKeySync("aes", { length: 192 }),
      await promisify(crypto.generateKey)("hmac", { length: 100 }),
    ];
    const equal = ["ab", "ac", "a"].map((other) => key.equals(crypto.createSecretKey(other)));
    return [describe(key), key.export(), sorted(key.export({ format: "jwk" })), equal, generated.map(describe)];
  },
  "different keys are not equal": () => [
    publicKey("P-256").equals(peerOn("P-256")),
    privateKey("RSA").equals(publicKey("RSA")),
  ],
  "a CryptoKey serves as a key": async () => {
    const key = await crypto.subtle.importKey("pkcs8", unbase64(fixtures.keys.Ed25519), "Ed25519", true, ["sign"]);
    return [pem(KeyObject.from(key)), hex(crypto.sign(null, message, key))];
  },
  "a JWT for a GitHub App or a service account": () => {
    const input = [{ alg: "RS256" }, { iss: "1" }]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    return each(["pkcs1", "pkcs8"], (type) => {
      const signer = createSign("RSA-SHA256");
      signer.end(input);
      const signature = signer.sign(pem(privateKey("RSA"), type), "base64url");
      const verify = (text) =>
        createVerify("RSA-SHA256")
          .update(text)
          .verify(pem(publicKey("RSA")), signature, "base64url");
      return [signature, verify(input), verify(`${input} `)];
    });
  },
  "RSA with each hash": () => {
    const key = privateKey("RSA");
    return each([null, "md5", "sha1", "sha224", "sha512", "sha512-256", "sha3-384"], (hash) => {
      const signature = crypto.sign(hash, message, key);
      return [hex(signature), crypto.verify(hash, message, key, signature)];
    });
  },
  "RSA-PSS and its salts": () => {
    const key = privateKey("RSA");
    const verdicts = (signature) =>
      [undefined, -1, 20, 222].map((saltLength) =>
        crypto.verify("sha256", message, { key, ...PSS, saltLength }, signature),
      );
    const own = [undefined, -1, 20].map((saltLength) => crypto.sign("sha256", message, { key, ...PSS, saltLength }));
    return [...own, unbase64(fixtures.signatures["PSS SHA-256"])].map(verdicts);
  },
  ECDSA: () =>
    each(CURVES, (curve) => {
      const key = privateKey(curve);
      const plain = { key, dsaEncoding: "ieee-p1363" };
      const fromNode = unbase64(fixtures.signatures[`${curve} der`]);
      const own = createSign("sha256").update(message).sign(key);
      return {
        der: [fromNode, own, damaged(fromNode), fromNode.subarray(0, -1), Buffer.concat([fromNode, pattern(1)])].map(
          (signature) => crypto.verify("sha256", message, key, signature),
        ),
        plain: crypto.verify("sha256", message, plain, unbase64(fixtures.signatures[`${curve} SHA-256`])),
        sizes: [own[0], crypto.sign("sha384", message, plain).length],
      };
    }),
  "Ed25519, with callbacks": async () => {
    const signature = await promisify(crypto.sign)(undefined, message, privateKey("Ed25519"));
    const verify = (given) => promisify(crypto.verify)(null, message, publicKey("Ed25519"), given);
    return [hex(signature), await verify(signature), await verify(damaged(signature, 0))];
  },
  "RSA encryption": () => {
    const key = privateKey("RSA");
    return [
      `${crypto.privateDecrypt(key, crypto.publicEncrypt(pem(publicKey("RSA")), message))}`,
      `${crypto.privateDecrypt({ key, oaepHash: "sha256", oaepLabel: message }, unbase64(fixtures.ciphertexts["SHA-256"]))}`,
    ];
  },
  "RSA encryption with the padding of PKCS #1": () => {
    const key = privateKey("RSA");
    const number = (bytes) => BigInt(`0x${hex(bytes)}`);
    const [n, d] = ["n", "d"].map((name) => number(Buffer.from(key.export({ format: "jwk" })[name], "base64url")));
    const sealed = number(crypto.publicEncrypt({ key, padding: constants.RSA_PKCS1_PADDING }, message));
    const opened = [...d.toString(2)].reduce((power, bit) => (power * power * (bit === "1" ? sealed : 1n)) % n, 1n);
    const block = opened.toString(16).padStart(512, "0");
    return [block.slice(0, 4), block.slice(-16)];
  },
  diffieHellman: () =>
    each([...CURVES, "X25519"], (curve) =>
      hex(crypto.diffieHellman({ privateKey: privateKey(curve), publicKey: peerOn(curve) })),
    ),
  ECDH: () => {
    const [fixed, fresh] = [crypto.createECDH("prime256v1"), crypto.createECDH("prime256v1")];
    fixed.setPrivateKey(pattern(32));
    const compressed = fixed.getPublicKey("hex", "compressed");
    const secret = fixed.computeSecret(fresh.generateKeys());
    return [
      fixed.getPrivateKey("hex"),
      fixed.getPublicKey("base64"),
      compressed,
      crypto.ECDH.convertKey(compressed, "prime256v1", "hex", "hex"),
      secret.equals(fresh.computeSecret(compressed, "hex")),
    ];
  },
  generateKeyPair: async () => {
    const encodings = {
      publicKeyEncoding: { type: "spki", format: "der" },
      privateKeyEncoding: { type: "sec1", format: "pem" },
    };
    const ec = await promisify(crypto.generateKeyPair)("ec", { namedCurve: "secp384r1", ...encodings });
    const edwards = await new Promise((resolve) =>
      crypto.generateKeyPair("ed25519", (_error, ...keys) => resolve(keys)),
    );
    const rsa = crypto.generateKeyPairSync("rsa", { modulusLength: 2048 });
    return {
      ec: createPublicKey(ec.privateKey).export(encodings.publicKeyEncoding).equals(ec.publicKey),
      described: [...edwards, rsa.publicKey, crypto.generateKeyPairSync("x25519").privateKey].map(describe),
      rsa: crypto.verify("sha256", message, rsa.publicKey, crypto.sign("sha256", message, pem(rsa.privateKey))),
    };
  },
  "bad input": () =>
    codes({
      "a secret as PEM": () => createPrivateKey("secret"),
      "a secret as public PEM": () => createPublicKey("secret"),
      "a public key as private": () => createPrivateKey(pem(publicKey("RSA"))),
      "a number": () => createPublicKey(5),
      "DER without a type": () => createPrivateKey({ key: message, format: "der" }),
      "sign with a public key": () => crypto.sign("sha256", message, publicKey("RSA")),
      "sign with a secret key": () => crypto.sign("sha256", message, crypto.createSecretKey("a")),
      "sign with no key": () => createSign("sha256").sign(),
      "sign with X25519": () => crypto.sign(null, message, privateKey("X25519")),
      "stream to Ed25519": () => createSign("sha256").sign(privateKey("Ed25519")),
      "HMAC with a private key": () => crypto.createHmac("sha1", privateKey("P-256")),
      "signature encoding": () => crypto.sign("sha1", message, { key: privateKey("P-256"), dsaEncoding: "raw" }),
      "export without options": () => privateKey("P-256").export(),
      "export EC as PKCS #1": () => pem(privateKey("P-256"), "pkcs1"),
      "export a public key as PKCS #8": () => pem(publicKey("P-256"), "pkcs8"),
      "too much to encrypt": () => crypto.publicEncrypt(publicKey("RSA"), pattern(215)),
      "decrypt noise": () => crypto.privateDecrypt(privateKey("RSA"), pattern(256)),
      "agree across types": () =>
        crypto.diffieHellman({ privateKey: privateKey("P-256"), publicKey: peerOn("X25519") }),
      "a point off the curve": () => {
        const ecdh = crypto.createECDH("prime256v1");
        ecdh.generateKeys();
        ecdh.computeSecret(damaged(ecdh.getPublicKey()));
      },
    }),
  "degenerate RSA numbers fail, and never trap": async () => {
    const jwk = privateKey("RSA").export({ format: "jwk" });
    const outcomes = new Set();
    const attempt = async (work) => outcomes.add((await failures({ work }, () => "refused")).work);
    for (const name of ["n", "e", "d", "p", "q"]) {
      for (const value of ["", "AA", "AQ", "Ag", "_".repeat(344), "_".repeat(8000), name === "n" ? jwk.p : jwk.n]) {
        await attempt(() => createPrivateKey({ key: { ...jwk, [name]: value }, format: "jwk" }));
      }
    }
    await attempt(() => createPrivateKey({ key: { ...jwk, p: "AQ", q: jwk.n }, format: "jwk" }));
    await attempt(() => crypto.privateDecrypt(privateKey("RSA"), Buffer.alloc(256)));
    // SHA-512 needs more room than a key of this size has.
    const small = { key: crypto.generateKeyPairSync("rsa", { modulusLength: 1025 }).privateKey, oaepHash: "sha512" };
    await attempt(() => crypto.publicEncrypt(small, Buffer.alloc(0)));
    await attempt(() => crypto.privateDecrypt(small, Buffer.alloc(129)));
    await attempt(() => crypto.sign("sha512", message, { ...small, ...PSS, saltLength: 64 }));
    const signature = crypto.sign("sha512", message, { ...small, ...PSS });
    const verify = (saltLength) => crypto.verify("sha512", message, { ...small, ...PSS, saltLength }, signature);
    return [...outcomes, verify(62), verify(64), verify(2 ** 31 - 1)];
  },
  "says what is wrong with a key": () => {
    const text = pem(privateKey("P-256"));
    const jwk = privateKey("P-256").export({ format: "jwk" });
    return messages({
      escaped: () => createPrivateKey(text.replaceAll("\n", "\\n")),
      cut: () => createPrivateKey(text.slice(0, 100)),
      mismatched: () => createPrivateKey({ key: { ...jwk, d: jwk.x }, format: "jwk" }),
    });
  },
  "what is refused": () =>
    failures(
      {
        Ed448: () => fromPkcs8(fixtures.refusedKeys.Ed448),
        DSA: () => crypto.generateKeyPairSync("dsa", { modulusLength: 2048 }),
        curve: () => crypto.createECDH("secp256k1"),
        read: () => createPrivateKey({ key: "-----BEGIN ENCRYPTED PRIVATE KEY-----", passphrase: "word" }),
        write: () =>
          privateKey("P-256").export({ type: "pkcs8", format: "pem", cipher: "aes-256-cbc", passphrase: "word" }),
        padding: () => crypto.privateDecrypt({ key: privateKey("RSA"), padding: constants.RSA_PKCS1_PADDING }, message),
      },
      (error) => error.message.split(/ (is|are) not supported/)[0],
    ),
};

export const expected = {
  "degenerate RSA numbers fail, and never trap": ["refused", true, false, false],
  "says what is wrong with a key": {
    escaped: 'The key cannot be read: its PEM has the two characters "\\n" where it needs line breaks',
    cut: 'The key cannot be read: its PEM lacks the line "-----END PRIVATE KEY-----"',
    mismatched: "The key is not valid: its public part does not match its private part",
  },
  "what is refused": {
    Ed448: "Keys of type Ed448",
    DSA: 'The key type "dsa"',
    curve: 'The curve "secp256k1"',
    read: "An encrypted private key",
    write: "An encrypted private key",
    padding: "The padding 1 for privateDecrypt",
  },
};
