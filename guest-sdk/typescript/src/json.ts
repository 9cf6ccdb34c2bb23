import { hasLongDigits, stringify } from "stepwell:engine/json";
import { Failure } from "./failure.ts";

/** A value as it comes back from its JSON. A `Date`, for one, is a string by then. */
export type Stored<T> = T extends string | number | boolean | bigint
  ? T
  : T extends { toJSON(): infer Json }
    ? Json
    : T extends ArrayBuffer | ArrayBufferView
      ? T
      : T extends readonly unknown[]
        ? StoredList<T>
        : T extends object
          ? { [Key in keyof T]: Stored<T[Key]> }
          : T;

/** The type checker works out `Item[]` only when it must, so a type such as JSON's may contain itself. */
type StoredList<T extends readonly unknown[]> = T[number][] extends T
  ? T extends unknown[]
    ? Stored<T[number]>[]
    : readonly Stored<T[number]>[]
  : { [Key in keyof T]: Stored<T[Key]> };

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

/** `what` names the value in a failure. `undefined` becomes `null`. */
export function encode(what: string, value: unknown): string {
  try {
    const text = stringify(value ?? null, encodeOther);
    if (text === undefined) throw new TypeError("its toJSON returns nothing; have it return a value, or null");
    return text;
  } catch (error) {
    throw new Failure("invalid-json", `${what} cannot be JSON: ${(error as Error).message}`);
  }
}

function encodeOther(key: string, value: unknown): string {
  // A program may have given `BigInt` a `toJSON`, which comes first.
  return JSON.stringify(typeof value === "bigint" ? value : check(key, value), check);
}

const PLAIN = "use a plain object, an array or a string";

/** Whether the object would become `{}`, although its class has members through which it shows something. */
function hidesData(object: object): boolean {
  const prototype = Object.getPrototypeOf(object);
  if (prototype === null || prototype === Object.prototype || Object.keys(object).length > 0) return false;
  return Object.getOwnPropertyNames(prototype).some((name) => name !== "constructor");
}

/** Refuses what `JSON.stringify` would quietly turn into `null`, `{}` or nothing. */
function check(key: string, value: unknown): unknown {
  const refuse = (found: unknown, remedy: string): never => {
    throw new TypeError(`it holds ${found}${key && ` at ${JSON.stringify(key)}`}; ${remedy}`);
  };
  switch (typeof value) {
    case "bigint":
      return rawJSON(String(value));
    case "number":
      return Number.isFinite(value) ? value : refuse(value, "use null or a string");
    case "function":
    case "symbol":
      return refuse(`a ${typeof value}`, "leave it out");
    case "object": {
      const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
      const isPlain = kind === "Object" || kind === "Array" || kind === "Null";
      if (!isPlain) return refuse(`${/^[AEIO]/.test(kind) ? "an" : "a"} ${kind}`, PLAIN);
      return kind === "Object" && hidesData(value as object)
        ? refuse("an instance with no public fields", `give it a toJSON, or ${PLAIN}`)
        : value;
    }
    default:
      return value;
  }
}

/** An integer that a number cannot hold becomes a `bigint`. */
export function decode<T>(text: string): T {
  return JSON.parse(text, text.length >= 16 && hasLongDigits(text) ? keepDigits : undefined);
}

function keepDigits(_key: string, value: unknown, context?: { source?: string }): unknown {
  const source = typeof value === "number" && !Number.isSafeInteger(value) ? context?.source : undefined;
  return source && /^-?\d+$/.test(source) ? BigInt(source) : value;
}
