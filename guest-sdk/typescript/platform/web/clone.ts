/** `structuredClone`. */

import { Blob, File } from "./blob.ts";

const ERRORS: Record<string, ErrorConstructor> = {
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
};

/** An object that has this method is cloned by calling it. */
export const CLONE: unique symbol = Symbol("clone");

function refuse(what: string): never {
  throw new DOMException(`${what} could not be cloned.`, "DataCloneError");
}

/** `copies` starts with the objects that are moved rather than copied. */
function cloneValue(value: unknown, copies: Map<unknown, unknown>): unknown {
  if (typeof value === "function" || typeof value === "symbol") refuse(String(value));
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const copy = shellOf(value, copies);
  copies.set(value, copy);
  const clone = (inner: unknown): unknown => cloneValue(inner, copies);
  const define = (key: string, enumerable: boolean): void => {
    const inner = clone((value as Record<string, unknown>)[key]);
    Object.defineProperty(copy, key, { value: inner, enumerable, writable: true, configurable: true });
  };
  if (copy instanceof Map) {
    for (const [key, inner] of [...(value as Map<unknown, unknown>)]) copy.set(clone(key), clone(inner));
  } else if (copy instanceof Set) {
    for (const inner of [...(value as Set<unknown>)]) copy.add(clone(inner));
  } else if (copy instanceof Error) {
    for (const key of ["stack", "cause"]) if (key in value) define(key, false);
  } else if (Array.isArray(copy) || Object.getPrototypeOf(copy) === Object.prototype) {
    for (const key of Object.keys(value)) define(key, true);
  }
  return copy;
}

/** Returns a copy that still lacks the values inside it. */
function shellOf(value: object, copies: Map<unknown, unknown>): object {
  if (Array.isArray(value)) return new Array(value.length);
  if (Object.getPrototypeOf(value) === Object.prototype) return {};
  if (CLONE in value) return (value[CLONE] as () => object)();
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof ArrayBuffer) return value.detached ? refuse("A detached ArrayBuffer") : value.slice(0);
  if (ArrayBuffer.isView(value)) return viewLike(value, cloneValue(value.buffer, copies) as ArrayBuffer);
  if (value instanceof SharedArrayBuffer) return value;
  if (value instanceof DOMException) return new DOMException(value.message, value.name);
  if (value instanceof Error)
    return new (Object.hasOwn(ERRORS, value.name) ? (ERRORS[value.name] as ErrorConstructor) : Error)(value.message);
  if (value instanceof File) return new File([value], value.name, value);
  if (value instanceof Blob) return value.slice(0, value.size, value.type);
  if ([Boolean, Number, String, BigInt].some((box) => value instanceof box)) return Object(value.valueOf());
  // An instance of a class becomes a plain object, unless the engine or the platform holds its state.
  const tag = Object.prototype.toString.call(value).slice("[object ".length, -1);
  const isBuiltIn = tag !== "Object" && (tag in globalThis || /Generator|Iterator/.test(tag));
  return isBuiltIn ? refuse(`#<${tag}>`) : {};
}

function viewLike(view: ArrayBufferView, buffer: ArrayBuffer): object {
  if (view instanceof DataView) return new DataView(buffer, view.byteOffset, view.byteLength);
  const { [Symbol.toStringTag]: kind, byteOffset, length } = view as Uint8Array;
  return new globalThis[kind](buffer, byteOffset, length);
}

/** Clones a value, and then detaches the buffers in `transfer`. `isMoved` accepts other objects that may be listed. */
export function cloneAndTransfer(value: unknown, transfer: unknown[], isMoved?: (object: unknown) => boolean): unknown {
  const copies = new Map<unknown, unknown>();
  for (const object of transfer) {
    if (isMoved?.(object)) copies.set(object, object);
    else if (!(object instanceof ArrayBuffer))
      throw new DOMException("only an ArrayBuffer can be transferred", "DataCloneError");
  }
  const copy = cloneValue(value, copies);
  for (const object of transfer) if (object instanceof ArrayBuffer) object.transfer(0);
  return copy;
}

export function structuredClone(value: unknown, options?: { transfer?: Iterable<unknown> } | null): unknown {
  return cloneAndTransfer(value, [...(options?.transfer ?? [])]);
}
