/** The comparisons of `assert.deepEqual`, `assert.deepStrictEqual` and `util.isDeepStrictEqual`. */

import { keyEncode } from "stepwell:engine/crypto";
import { stateOf } from "../../crypto/crypto-key.ts";
import * as types from "../util/types.ts";
import { asBuffer, Buffer } from "./buffer-class.ts";

type Fields = Record<PropertyKey, unknown>;
type Entry = [unknown, unknown];

/** Listing the keys of a typed array makes a string for each index, which would exhaust the memory for a large one. */
const MOST_LISTED_ITEMS = 1000;

const isObject = (value: unknown): value is Fields => typeof value === "object" && value !== null;
const tagOf = (value: object): string => Object.prototype.toString.call(value);
const isEnumerable = (value: object, key: PropertyKey): boolean =>
  Object.prototype.propertyIsEnumerable.call(value, key);

export function looselyEqual(left: unknown, right: unknown): boolean {
  // biome-ignore lint/suspicious/noDoubleEquals: `assert.equal` is defined by this operator.
  return left == right || Object.is(left, right);
}

function keyContents(key: unknown): unknown {
  const state = stateOf(key);
  return state && { ...state, key: state.type === "secret" ? undefined : keyEncode(state.key, "spki") };
}

class Comparison {
  /** The pairs that are being compared further up. Meeting one again is a cycle, which the rest decides. */
  readonly #open = new Map<object, Set<object>>();

  constructor(readonly isStrict: boolean) {}

  equal(left: unknown, right: unknown): boolean {
    if (!isObject(left) || !isObject(right)) {
      if (this.isStrict) return Object.is(left, right);
      return !isObject(left) && !isObject(right) && looselyEqual(left, right);
    }
    if (left === right) return true;
    if (this.isStrict && Object.getPrototypeOf(left) !== Object.getPrototypeOf(right)) return false;
    if (tagOf(left) !== tagOf(right)) return false;
    const partners = this.#open.get(left) ?? new Set();
    if (partners.has(right)) return true;
    this.#open.set(left, partners.add(right));
    const result = this.#equalContents(left, right) && this.#equalFields(left, right);
    partners.delete(right);
    if (partners.size === 0) this.#open.delete(left);
    return result;
  }

  /** Compares what an object holds besides its enumerable properties. */
  #equalContents(left: Fields, right: Fields): boolean {
    const same = (...keys: string[]): boolean => keys.every((key) => this.equal(left[key], right[key]));
    if (Array.isArray(left)) return same("length");
    if (Object.getPrototypeOf(left) === Object.prototype) return true;
    if (left instanceof Error) return same("name", "message", "cause", "errors");
    if (left instanceof URL) return same("href");
    if (left instanceof AbortSignal) return same("aborted", "reason");
    if (left instanceof Blob) return same("size", "type", "name");
    if (left instanceof FormData) return right instanceof FormData && this.equal([...left], [...right]);
    if (types.isCryptoKey(left)) return isDeepStrictEqual(keyContents(left), keyContents(right));
    if (types.isKeyObject(left)) return (left as { equals(other: unknown): boolean }).equals(right);
    if (left instanceof RegExp) return same("source", "flags", "lastIndex");
    if (ArrayBuffer.isView(left) && ArrayBuffer.isView(right)) {
      if (this.isStrict || !tagOf(left).includes("Float")) return asBuffer(left).equals(asBuffer(right));
      return same("length") && (left as unknown as Float64Array).every((value, at) => value === right[at]);
    }
    if (types.isAnyArrayBuffer(left)) return Buffer.from(left).equals(Buffer.from(right));
    if (left instanceof Map) return right instanceof Map && this.#equalEntries(left, right);
    if (left instanceof Set) return right instanceof Set && this.#equalEntries(left, right);
    if (left instanceof Date || types.isBoxedPrimitive(left)) return Object.is(left.valueOf(), right.valueOf());
    return true;
  }

  #equalEntries(left: Map<unknown, unknown> | Set<unknown>, right: Map<unknown, unknown> | Set<unknown>): boolean {
    if (left.size !== right.size) return false;
    const isMap = left instanceof Map && right instanceof Map;
    const isShared = ([key]: Entry): boolean =>
      left.has(key) && right.has(key) && (!isMap || this.equal(left.get(key), right.get(key)));
    const candidates = [...right.entries()].filter((entry) => !isShared(entry));
    return [...left.entries()].every((entry) => {
      if (isShared(entry)) return true;
      const at = candidates.findIndex(
        ([key, value]) => this.equal(entry[0], key) && (!isMap || this.equal(entry[1], value)),
      );
      return at >= 0 && candidates.splice(at, 1).length > 0;
    });
  }

  #equalFields(left: Fields, right: Fields): boolean {
    const keys = this.#keysOf(left);
    if (keys.length !== this.#keysOf(right).length) return false;
    return keys.every((key) => isEnumerable(right, key) && this.equal(left[key], right[key]));
  }

  #keysOf(value: Fields): PropertyKey[] {
    const items = types.isTypedArray(value) ? (value.length as number) : 0;
    const names = items > MOST_LISTED_ITEMS ? [] : Object.keys(value).slice(items);
    if (!this.isStrict) return names;
    return [...names, ...Object.getOwnPropertySymbols(value).filter((key) => isEnumerable(value, key))];
  }
}

export const isDeepEqual = (left: unknown, right: unknown): boolean => new Comparison(false).equal(left, right);
export const isDeepStrictEqual = (left: unknown, right: unknown): boolean => new Comparison(true).equal(left, right);
