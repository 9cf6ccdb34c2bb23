import { hasLongDigits, stringify } from "stepwell:engine/json";
import { Failure } from "./failure.ts";

/** A value as it comes back from its JSON. A `Date`, for one, is a string by then. */
export type Stored<T> = T extends { toJSON(): infer Json }
  ? Json
  : T extends object
    ? { [Key in keyof T]: Stored<T[Key]> }
    : T;

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

/** `what` names the value in a failure. `undefined` becomes `null`. */
export function encode(what: string, value: unknown): string {
  try {
    return stringify(value ?? null, encodeOther);
  } catch (error) {
    throw new Failure("invalid-json", `${what} cannot be JSON: ${(error as Error).message}`);
  }
}

function encodeOther(key: string, value: unknown): string {
  // A program may have given `BigInt` a `toJSON`, which comes first.
  return JSON.stringify(typeof value === "bigint" ? value : check(key, value), check);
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
      return isPlain ? value : refuse(`a ${kind}`, "use a plain object, an array or a string");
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
