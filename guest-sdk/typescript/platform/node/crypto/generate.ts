import { type Key, keyGenerate, randomBytes } from "stepwell:engine/crypto";
import { checkFunction, checkInteger, checkString, invalidValue } from "../internal/errors.ts";
import { unsupportedError } from "../unsupported.ts";
import { callBack, MAX_INT32, type Options, optionsOf } from "./arguments.ts";
import { keyWriter, type Visibility } from "./key-encoding.ts";
import { CURVE_NAMES, type KeyObject, keyObject } from "./key-object.ts";

type Pair = Record<"publicKey" | "privateKey", unknown>;

export function curveNamed(argument: string, name: unknown): string {
  checkString(argument, name);
  const [curve] = Object.entries(CURVE_NAMES).find((names) => names.includes(name)) ?? [];
  if (!curve) throw unsupportedError(`The curve "${name}"`, `use one of ${Object.values(CURVE_NAMES).join(", ")}`);
  return curve;
}

function settingsFor(type: string, options: Options): Parameters<typeof keyGenerate> {
  if (type === "ed25519") return ["Ed25519", 0, 0];
  if (type === "x25519") return ["X25519", 0, 0];
  if (type === "ec") {
    if ((options.paramEncoding ?? "named") !== "named")
      throw unsupportedError("An explicit paramEncoding", 'use "named"');
    return [curveNamed("options.namedCurve", options.namedCurve), 0, 0];
  }
  if (type !== "rsa") throw unsupportedError(`The key type "${type}"`, "use rsa, ec, ed25519 or x25519");
  const { modulusLength, publicExponent = 65537 } = options;
  checkInteger("options.modulusLength", modulusLength, 0, 2 ** 32 - 1);
  checkInteger("options.publicExponent", publicExponent, 0, 2 ** 32 - 1);
  return ["RSA", modulusLength, publicExponent];
}

function preparePair(type: unknown, given: unknown = {}): () => Pair {
  checkString("type", type);
  const options = optionsOf("options", given);
  const settings = settingsFor(type, options);
  const writer = (encoding: unknown, type: Visibility): ((key: Key) => unknown) =>
    encoding === undefined || encoding === null ? (key) => keyObject({ type, key }) : keyWriter(encoding, type);
  const writePublic = writer(options.publicKeyEncoding, "public");
  const writePrivate = writer(options.privateKeyEncoding, "private");
  return () => {
    const key = keyGenerate(...settings);
    return { publicKey: writePublic(key), privateKey: writePrivate(key) };
  };
}

export function generateKeyPairSync(type: unknown, options?: unknown): Pair {
  return preparePair(type, options)();
}

export function generateKeyPair(type: unknown, ...rest: unknown[]): void {
  const callback = rest.pop() as (error: unknown, ...keys: unknown[]) => void;
  checkFunction("callback", callback);
  const spread = (error: unknown, pair?: Pair): void => callback(error, pair?.publicKey, pair?.privateKey);
  callBack(spread, preparePair(type, rest[0]));
}

Object.defineProperty(generateKeyPair, Symbol.for("nodejs.util.promisify.custom"), {
  value: async (type: unknown, options?: unknown): Promise<Pair> => generateKeyPairSync(type, options),
});

export function generateKeySync(type: unknown, options: unknown): KeyObject {
  if (type !== "aes" && type !== "hmac") throw invalidValue("type", '"aes" or "hmac"', type);
  const { length } = optionsOf("options", options);
  checkInteger("options.length", length, 8, MAX_INT32);
  if (type === "aes" && ![128, 192, 256].includes(length))
    throw invalidValue("options.length", "128, 192 or 256", length);
  return keyObject({ type: "secret", bytes: randomBytes(Math.floor(length / 8)) });
}

export function generateKey(type: unknown, options: unknown, callback: unknown): void {
  const key = generateKeySync(type, options);
  callBack(callback, () => key);
}
