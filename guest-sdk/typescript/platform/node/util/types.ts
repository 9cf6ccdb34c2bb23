/** Each test asks the engine where it can, so that a forged prototype or tag does not fool it. */

import { isProxy } from "stepwell:engine";

type Test = (value: unknown) => boolean;

/** A test that passes if the built-in method, or getter, accepts the value as its `this`. */
function accepts(prototype: object, key: string): Test {
  const descriptor = Object.getOwnPropertyDescriptor(prototype, key);
  const method = descriptor?.get ?? descriptor?.value;
  return (value) => {
    if (typeof value !== "object" || value === null) return false;
    // A throw is slow, and most values are plain objects and arrays.
    if (Object.getPrototypeOf(value) === Object.prototype || Array.isArray(value)) return false;
    try {
      method.call(value);
      return true;
    } catch {
      return false;
    }
  };
}

function tagged(...tags: string[]): Test {
  return (value) => tags.includes(Object.prototype.toString.call(value).slice("[object ".length, -1));
}

const typedArrayTag = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Int8Array.prototype), Symbol.toStringTag);
const kindOf = (value: unknown): string | undefined => typedArrayTag?.get?.call(value);

function typedArray(kind: string): Test {
  return (value) => kindOf(value) === kind;
}

export const isArgumentsObject = tagged("Arguments");
export const isArrayBuffer = accepts(ArrayBuffer.prototype, "byteLength");
export const isSharedArrayBuffer = tagged("SharedArrayBuffer");
export const isAnyArrayBuffer: Test = (value) => isArrayBuffer(value) || isSharedArrayBuffer(value);
export const isArrayBufferView: Test = ArrayBuffer.isView;
export const isTypedArray: Test = (value) => kindOf(value) !== undefined;
export const isDataView: Test = (value) => ArrayBuffer.isView(value) && !isTypedArray(value);
export const isInt8Array = typedArray("Int8Array");
export const isInt16Array = typedArray("Int16Array");
export const isInt32Array = typedArray("Int32Array");
export const isUint8Array = typedArray("Uint8Array");
export const isUint8ClampedArray = typedArray("Uint8ClampedArray");
export const isUint16Array = typedArray("Uint16Array");
export const isUint32Array = typedArray("Uint32Array");
export const isFloat32Array = typedArray("Float32Array");
export const isFloat64Array = typedArray("Float64Array");
export const isBigInt64Array = typedArray("BigInt64Array");
export const isBigUint64Array = typedArray("BigUint64Array");
export const isBigIntObject = accepts(BigInt.prototype, "valueOf");
export const isBooleanObject = accepts(Boolean.prototype, "valueOf");
export const isNumberObject = accepts(Number.prototype, "valueOf");
export const isStringObject = accepts(String.prototype, "valueOf");
export const isSymbolObject = accepts(Symbol.prototype, "valueOf");
export const isBoxedPrimitive: Test = (value) =>
  [isBigIntObject, isBooleanObject, isNumberObject, isStringObject, isSymbolObject].some((test) => test(value));
export const isDate = accepts(Date.prototype, "getTime");
export const isRegExp = accepts(RegExp.prototype, "source");
export const isMap = accepts(Map.prototype, "size");
export const isSet = accepts(Set.prototype, "size");
export const isWeakMap = accepts(WeakMap.prototype, "has");
export const isWeakSet = accepts(WeakSet.prototype, "has");
export const isMapIterator = tagged("Map Iterator");
export const isSetIterator = tagged("Set Iterator");
export const isAsyncFunction = tagged("AsyncFunction", "AsyncGeneratorFunction");
export const isGeneratorFunction = tagged("GeneratorFunction", "AsyncGeneratorFunction");
export const isGeneratorObject = tagged("Generator", "AsyncGenerator");
export const isModuleNamespaceObject = tagged("Module");
export const isCryptoKey = tagged("CryptoKey");
export const isKeyObject = tagged("KeyObject");
export const isNativeError: Test = Error.isError;
export const isPromise: Test = (value) => value instanceof Promise;
export const isExternal: Test = () => false;
export { isProxy };

export default {
  isAnyArrayBuffer,
  isArgumentsObject,
  isArrayBuffer,
  isArrayBufferView,
  isAsyncFunction,
  isBigInt64Array,
  isBigIntObject,
  isBigUint64Array,
  isBooleanObject,
  isBoxedPrimitive,
  isCryptoKey,
  isDataView,
  isDate,
  isExternal,
  isFloat32Array,
  isFloat64Array,
  isGeneratorFunction,
  isGeneratorObject,
  isInt16Array,
  isInt32Array,
  isInt8Array,
  isKeyObject,
  isMap,
  isMapIterator,
  isModuleNamespaceObject,
  isNativeError,
  isNumberObject,
  isPromise,
  isProxy,
  isRegExp,
  isSet,
  isSetIterator,
  isSharedArrayBuffer,
  isStringObject,
  isSymbolObject,
  isTypedArray,
  isUint16Array,
  isUint32Array,
  isUint8Array,
  isUint8ClampedArray,
  isWeakMap,
  isWeakSet,
};
