/** The methods of `Buffer` that read and write numbers, such as `readUInt32BE`. */

import { checkInteger, coded, invalidType, outOfRange } from "./errors.ts";

type Reader = (this: Uint8Array, offset?: number, size?: number) => number | bigint;
type Writer = (this: Uint8Array, value: never, offset?: number, size?: number) => number;

export const numberMethods: Record<string, Reader | Writer> = {};

function checkOffset(bytes: Uint8Array, offset: unknown, size: number): asserts offset is number {
  if (typeof offset === "number" && Number.isInteger(offset) && bytes.length < size) {
    throw coded(new RangeError("Attempt to access memory outside buffer bounds"), "ERR_BUFFER_OUT_OF_BOUNDS");
  }
  checkInteger("offset", offset, 0, bytes.length - size);
}

function checkValue(value: number | bigint, least: number | bigint, most: number | bigint): void {
  if (value < least || value > most) throw outOfRange("value", `>= ${least} and <= ${most}`, value);
}

function define(name: string, read: Reader, write: Writer): void {
  for (const spelling of [name, name.replace("UInt", "Uint")]) {
    numberMethods[`read${spelling}`] = read;
    numberMethods[`write${spelling}`] = write;
  }
}

/** Without `fixedSize`, the methods take the size as their last argument. */
function defineInteger(name: string, isSigned: boolean, isLittle: boolean, fixedSize?: number): void {
  const defaultOffset: number | undefined = fixedSize && 0;
  const sizeOf = (given: unknown): number => {
    if (fixedSize) return fixedSize;
    checkInteger("byteLength", given, 1, 6);
    return given;
  };
  function read(this: Uint8Array, offset = defaultOffset, givenSize?: number): number {
    const size = sizeOf(givenSize);
    checkOffset(this, offset, size);
    let value = 0;
    for (let at = 0; at < size; at++) value = value * 256 + (this[offset + (isLittle ? size - 1 - at : at)] as number);
    return isSigned && value >= 256 ** size / 2 ? value - 256 ** size : value;
  }
  function write(this: Uint8Array, given: number, offset = defaultOffset, givenSize?: number): number {
    const size = sizeOf(givenSize);
    const least = isSigned ? -(256 ** size) / 2 : 0;
    checkValue(+given, least, least + 256 ** size - 1);
    checkOffset(this, offset, size);
    let value = Math.trunc(+given);
    for (let at = 0; at < size; at++) {
      this[offset + (isLittle ? at : size - 1 - at)] = value;
      value = Math.floor(value / 256);
    }
    return offset + size;
  }
  define(name, read, write);
}

function defineWide(name: string, type: "Float32" | "Float64" | "BigInt64" | "BigUint64", isLittle: boolean): void {
  const size = type === "Float32" ? 4 : 8;
  const getter = `get${type}` as const;
  const setter = `set${type}` as const;
  const viewAt = (bytes: Uint8Array, offset: number): DataView => {
    checkOffset(bytes, offset, size);
    return new DataView(bytes.buffer, bytes.byteOffset + offset, size);
  };
  function read(this: Uint8Array, offset = 0): number | bigint {
    return viewAt(this, offset)[getter](0, isLittle);
  }
  function write(this: Uint8Array, value: number | bigint, offset = 0): number {
    if (type.startsWith("Big")) {
      if (typeof value !== "bigint") throw invalidType("value", "of type bigint", value);
      const least = type === "BigInt64" ? -(2n ** 63n) : 0n;
      checkValue(value, least, least + 2n ** 64n - 1n);
    }
    viewAt(this, offset)[setter](0, value as never, isLittle);
    return offset + size;
  }
  define(name, read, write);
}

defineInteger("Int8", true, false, 1);
defineInteger("UInt8", false, false, 1);
for (const order of ["BE", "LE"]) {
  const isLittle = order === "LE";
  for (const type of ["Int", "UInt"]) {
    defineInteger(`${type}${order}`, type === "Int", isLittle);
    defineInteger(`${type}16${order}`, type === "Int", isLittle, 2);
    defineInteger(`${type}32${order}`, type === "Int", isLittle, 4);
  }
  defineWide(`Float${order}`, "Float32", isLittle);
  defineWide(`Double${order}`, "Float64", isLittle);
  defineWide(`BigInt64${order}`, "BigInt64", isLittle);
  defineWide(`BigUInt64${order}`, "BigUint64", isLittle);
}
