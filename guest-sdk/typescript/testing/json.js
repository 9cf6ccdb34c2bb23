// JSON for the driver. As in a handler, an integer past 2^53 is a `bigint`. Node.js 20 cannot read or write a number's
// own digits, so on their way through `JSON` they are a string with a mark that no other string has.

import { randomUUID } from "node:crypto";

const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** @type {(value: unknown) => string} */
export function encode(value) {
  const text = JSON.stringify(value, (key, member) => {
    if ((typeof member === "number" && !Number.isFinite(member)) || member instanceof Map || member instanceof Set) {
      throw new TypeError(`${member} at ${JSON.stringify(key)} cannot be JSON; use null, a string or a plain object`);
    }
    return typeof member === "bigint" ? `${MARK}${member}` : member;
  });
  return text.replace(MARKED, "$1");
}

/** @type {typeof JSON.parse} */
export function decode(text) {
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** @type {(duration: import("./api.js").Duration) => string} */
export const duration = (duration) => (typeof duration === "number" ? `${Math.ceil(duration)}ms` : duration);
