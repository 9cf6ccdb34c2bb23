import { isBuilding } from "../../src/building.ts";
import { nextTick } from "../../src/loop.ts";
import * as timers from "../../src/timers.ts";
import { wellFormed } from "../web/bytes.ts";
import { Buffer } from "./internal/buffer-class.ts";
import { isDeepStrictEqual } from "./internal/deep-equal.ts";
import { checkFunction, checkString, coded, invalidType, invalidValue } from "./internal/errors.ts";
import { format, formatWithOptions } from "./internal/inspect/format.ts";
import { inspect } from "./internal/inspect/inspect.ts";
import { paint, stripVTControlCharacters } from "./internal/inspect/options.ts";
import process from "./process.ts";
import * as waits from "./timers/promises.ts";
import types from "./util/types.ts";

type Callable = (this: unknown, ...values: unknown[]) => unknown;

export { format, formatWithOptions, inspect, isDeepStrictEqual, stripVTControlCharacters, types };
export const { TextDecoder, TextEncoder } = globalThis;

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");

export function promisify(original: Callable & { [PROMISIFIED]?: Callable }): Callable {
  checkFunction("original", original);
  function promisified(this: unknown, ...values: unknown[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      original.call(this, ...values, (error: unknown, value: unknown) => (error ? reject(error) : resolve(value)));
    });
  }
  const custom = original[PROMISIFIED];
  if (custom) checkFunction("util.promisify.custom", custom);
  const result = custom ?? Object.defineProperties(promisified, Object.getOwnPropertyDescriptors(original));
  return Object.defineProperty(result, PROMISIFIED, { value: result, configurable: true });
}
promisify.custom = PROMISIFIED;

// A timer takes its callback first. In edition 1 the global is another function than that of `node:timers`.
for (const start of [setTimeout, timers.setTimeout]) Object.assign(start, { [PROMISIFIED]: waits.setTimeout });
Object.assign(timers.setImmediate, { [PROMISIFIED]: waits.setImmediate });

export function callbackify(original: (...values: unknown[]) => Promise<unknown>): Callable {
  checkFunction("original", original);
  return function (...values) {
    const callback = values.pop() as Callable;
    checkFunction("last argument", callback);
    const falsy = (reason: unknown): Error =>
      Object.assign(coded(new Error("Promise was rejected with falsy value"), "ERR_FALSY_VALUE_REJECTION"), { reason });
    original.apply(this, values).then(
      (value) => nextTick(() => callback.call(this, null, value)),
      (error) => nextTick(() => callback.call(this, error || falsy(error))),
    );
  };
}

export function inherits(child: { prototype: object }, parent: { prototype: object }): void {
  checkFunction("ctor", child);
  if (!parent?.prototype) throw invalidType("superCtor", "a constructor", parent);
  Object.defineProperty(child, "super_", { value: parent, writable: true, configurable: true });
  Object.setPrototypeOf(child.prototype, parent.prototype);
}

export function deprecate(original: Callable, message: string, code?: string): Callable {
  let hasWarned = false;
  function deprecated(this: unknown, ...values: unknown[]): unknown {
    if (!hasWarned) process.emitWarning(message, "DeprecationWarning", code);
    hasWarned = true;
    return new.target ? Reflect.construct(original, values, new.target) : original.apply(this, values);
  }
  if (original.prototype) deprecated.prototype = original.prototype;
  return Object.setPrototypeOf(deprecated, original);
}

export function debuglog(section: string, optimize?: (log: Callable) => void): Callable {
  // Packages call `debuglog` as they load, when the config cannot be read yet.
  const isEnabled = (): boolean => {
    const patterns = isBuilding() ? [] : (process.env.NODE_DEBUG?.split(",") ?? []);
    const toRegExp = (pattern: string) =>
      pattern
        .trim()
        .replace(/[^\w*]/g, "\\$&")
        .replaceAll("*", ".*");
    return patterns.some((pattern) => new RegExp(`^${toRegExp(pattern)}$`, "i").test(section));
  };
  let pending = optimize;
  const log = (...values: unknown[]): void => {
    const notify = pending;
    pending = undefined;
    notify?.(log);
    if (isEnabled()) process.stderr.write(`${section.toUpperCase()} ${process.pid}: ${format(...values)}\n`);
  };
  return Object.defineProperty(log, "enabled", { get: isEnabled, enumerable: true });
}
export const debug = debuglog;

/** A handler's output is not a terminal, so text is styled only if the caller turns that check off. */
export function styleText(styles: string | string[], text: string, options?: { validateStream?: boolean }): string {
  checkString("text", text);
  const styled = [styles].flat().reduceRight((inner: string, style: string) => {
    if (!inspect.colors[style]) throw invalidValue("format", "a key of util.inspect.colors", style);
    return paint(inner, style);
  }, text);
  return options?.validateStream === false ? styled : text;
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve, { once: true }));
}

export const toUSVString = wellFormed;

// Node.js has deprecated the rest, but old packages use them.
export const _extend = Object.assign;
export const { isArray } = Array;
export const { isBuffer } = Buffer;
export const { isDate, isRegExp } = types;
export const isBoolean = (value: unknown): boolean => typeof value === "boolean";
export const isError = (value: unknown): boolean => value instanceof Error;
export const isFunction = (value: unknown): boolean => typeof value === "function";
export const isNull = (value: unknown): boolean => value === null;
export const isNullOrUndefined = (value: unknown): boolean => value === null || value === undefined;
export const isNumber = (value: unknown): boolean => typeof value === "number";
export const isObject = (value: unknown): boolean => typeof value === "object" && value !== null;
export const isPrimitive = (value: unknown): boolean => Object(value) !== value;
export const isString = (value: unknown): boolean => typeof value === "string";
export const isSymbol = (value: unknown): boolean => typeof value === "symbol";
export const isUndefined = (value: unknown): boolean => value === undefined;

export default {
  ...{ format, formatWithOptions, inspect, stripVTControlCharacters, styleText, toUSVString, TextDecoder, TextEncoder },
  ...{ aborted, callbackify, debug, debuglog, deprecate, inherits, isDeepStrictEqual, promisify, types, _extend },
  ...{ isArray, isBoolean, isBuffer, isDate, isError, isFunction, isNull, isNullOrUndefined, isNumber, isObject },
  ...{ isPrimitive, isRegExp, isString, isSymbol, isUndefined },
};
