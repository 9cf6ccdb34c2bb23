import { crypto } from "../../crypto/crypto.ts";
import { unsupported } from "../unsupported.ts";
import { HASHES } from "./arguments.ts";
import { CIPHERS } from "./cipher.ts";
import { CURVE_NAMES } from "./key-object.ts";

export { getRandomValues, randomUUID } from "../../crypto/random.ts";
export { Cipheriv, createCipheriv, createDecipheriv, Decipheriv } from "./cipher.ts";
export { constants } from "./constants.ts";
export { hkdf, hkdfSync, pbkdf2, pbkdf2Sync, scrypt, scryptSync } from "./derive.ts";
export { createECDH, diffieHellman, ECDH, privateDecrypt, publicEncrypt } from "./exchange.ts";
export { generateKey, generateKeyPair, generateKeyPairSync, generateKeySync } from "./generate.ts";
export { createHash, createHmac, Hash, Hmac, hash } from "./hash.ts";
export { createPrivateKey, createPublicKey, createSecretKey, KeyObject } from "./key-object.ts";
export {
  randomBytes,
  randomBytes as prng,
  randomBytes as pseudoRandomBytes,
  randomBytes as rng,
  randomFill,
  randomFillSync,
  randomInt,
  timingSafeEqual,
} from "./random.ts";
export { createSign, createVerify, Sign, sign, Verify, verify } from "./sign.ts";

export const webcrypto = crypto;
export const { subtle } = crypto;
export const fips = 0;
export const getFips = (): number => fips;
export const getHashes = (): string[] => [...HASHES];
export const getCiphers = (): string[] => [...CIPHERS.keys()].sort();
export const getCurves = (): string[] => Object.values(CURVE_NAMES);

const CURVES = "use `createECDH`, or `diffieHellman` with keys of type ec or x25519";
const PRIMES = "use a package that is written in JavaScript";
const WITH_IV = "use `createCipheriv` and `createDecipheriv`";
const SIGNATURES = "use `sign` and `verify`";
const CERTIFICATES = "`createPublicKey` reads a certificate's key, and a package such as @peculiar/x509 reads the rest";
const OPENSSL = "the runtime has no OpenSSL, so remove the call";

export const Certificate = unsupported("crypto.Certificate", CERTIFICATES);
export const X509Certificate = unsupported("crypto.X509Certificate", CERTIFICATES);
export const Cipher = unsupported("crypto.Cipher", WITH_IV);
export const Decipher = unsupported("crypto.Decipher", WITH_IV);
export const createCipher = unsupported("crypto.createCipher", WITH_IV);
export const createDecipher = unsupported("crypto.createDecipher", WITH_IV);
export const DiffieHellman = unsupported("crypto.DiffieHellman", CURVES);
export const DiffieHellmanGroup = unsupported("crypto.DiffieHellmanGroup", CURVES);
export const createDiffieHellman = unsupported("crypto.createDiffieHellman", CURVES);
export const createDiffieHellmanGroup = unsupported("crypto.createDiffieHellmanGroup", CURVES);
export const getDiffieHellman = unsupported("crypto.getDiffieHellman", CURVES);
export const checkPrime = unsupported("crypto.checkPrime", PRIMES);
export const checkPrimeSync = unsupported("crypto.checkPrimeSync", PRIMES);
export const generatePrime = unsupported("crypto.generatePrime", PRIMES);
export const generatePrimeSync = unsupported("crypto.generatePrimeSync", PRIMES);
export const privateEncrypt = unsupported("crypto.privateEncrypt", SIGNATURES);
export const publicDecrypt = unsupported("crypto.publicDecrypt", SIGNATURES);
export const secureHeapUsed = unsupported("crypto.secureHeapUsed", OPENSSL);
export const setEngine = unsupported("crypto.setEngine", OPENSSL);
export const setFips = unsupported("crypto.setFips", OPENSSL);
export const getCipherInfo = unsupported("crypto.getCipherInfo", "`getCiphers` lists the ciphers");
