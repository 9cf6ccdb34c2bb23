/** js-runtime/crypto. A failure is an `Error` with the `code` that Node.js would give it. Hashes have Node's names. */
declare module "stepwell:engine/crypto" {
  type Bytes = Uint8Array<ArrayBuffer>;
  /** Native state, which is freed with this object. */
  interface Held<Kind> {
    readonly kind?: Kind;
  }

  export function randomBytes(length: number): Bytes;
  export function equalInConstantTime(left: Uint8Array, right: Uint8Array): boolean;

  export type HashState = Held<"hash">;
  /** With a key, these two make an HMAC. */
  export function digest(hash: string, data: Uint8Array, ...key: [Uint8Array] | []): Bytes;
  export function hashStart(hash: string, ...key: [Uint8Array] | []): HashState;
  export function hashBytes(state: HashState, data: Uint8Array): void;
  export function hashText(state: HashState, text: string): void;
  export function hashCopy(state: HashState): HashState;
  export function hashFinish(state: HashState): Bytes;

  export function hkdf(hash: string, key: Uint8Array, salt: Uint8Array, info: Uint8Array, length: number): Bytes;
  export function pbkdf2(hash: string, password: Uint8Array, salt: Uint8Array, rounds: number, length: number): Bytes;
  export function scrypt(
    password: Uint8Array,
    salt: Uint8Array,
    logN: number,
    r: number,
    p: number,
    length: number,
  ): Bytes;

  export type AesMode = "ecb" | "cbc" | "ctr" | "gcm";
  export type AesState = Held<"aes">;
  /** Only CTR reads `counterBits`, and only ECB and CBC read `padded`. */
  export function aesStart(
    mode: AesMode,
    decrypts: boolean,
    key: Uint8Array,
    iv: Uint8Array,
    counterBits: number,
  ): AesState;
  export function aesAssociate(state: AesState, data: Uint8Array): void;
  export function aesUpdate(state: AesState, data: Uint8Array, padded: boolean): Bytes;
  /** Returns the last of the output. In GCM it returns the whole tag, which the caller must check. */
  export function aesFinish(state: AesState, padded: boolean): Bytes;
  export function aesWrap(unwraps: boolean, key: Uint8Array, data: Uint8Array): Bytes;

  export type Key = Held<"key">;
  export type KeyKind = "RSA" | "P-256" | "P-384" | "P-521" | "Ed25519" | "X25519";
  export type KeyFormat = "pkcs8" | "spki" | "pkcs1-private" | "pkcs1-public" | "sec1";
  /** Only RSA reads `bits` and `exponent`. */
  export function keyGenerate(kind: string, bits: number, exponent: number): Key;
  export function keyKind(key: Key): KeyKind;
  export function keyDecode(format: KeyFormat | "x509", der: Uint8Array): Key;
  export function keyEncode(key: Key, format: KeyFormat): Bytes;
  /**
   * The parts of an RSA key are n and e, then d, p, q, dp, dq and qi. Those of any other are its point, then its
   * secret. Beside a secret, `keyFromParts` accepts an empty point.
   */
  export function keyFromParts(kind: string, parts: Uint8Array[]): Key;
  export function keyParts(key: Key, withPrivate: boolean): [Bytes, ...Bytes[]];

  /** "pkcs1" and "pss" are for RSA, "der" is for ECDSA, and "plain" is for ECDSA and Ed25519. */
  export type Scheme = "pkcs1" | "pss" | "der" | "plain";
  /**
   * `input` is the message for Ed25519, and otherwise its digest. Unless PSS is given the salt's length, it signs with
   * the longest and accepts any.
   */
  export function sign(key: Key, scheme: Scheme, hash: string, salt: number | undefined, input: Uint8Array): Bytes;
  export function verify(
    key: Key,
    scheme: Scheme,
    hash: string,
    salt: number | undefined,
    input: Uint8Array,
    signature: Uint8Array,
  ): boolean;
  export type RsaOperation = "encrypt-pkcs1" | "encrypt-oaep" | "decrypt-oaep";
  export function rsaCrypt(key: Key, operation: RsaOperation, hash: string, label: Uint8Array, data: Uint8Array): Bytes;
  export function agree(key: Key, peerPoint: Uint8Array): Bytes;

  export type CodecState = Held<"codec">;
  export function crc32(data: Uint8Array, start: number): number;
  /** `windowBits` is zlib's: negative for raw data, 16 more for gzip, and 32 more to read either header. */
  export function deflateStart(
    windowBits: number,
    level: number,
    memLevel: number,
    strategy: number,
    dictionary: Uint8Array,
  ): CodecState;
  export function inflateStart(windowBits: number, dictionary: Uint8Array): CodecState;
  export function unbrotliStart(): CodecState;
  /** Makes at most `capacity` bytes. `flush` is one of zlib's, and only a compressor reads it. */
  export function codecStep(
    state: CodecState,
    input: Uint8Array,
    flush: number,
    capacity: number,
  ): [output: Bytes, read: number, ended: boolean];
}
