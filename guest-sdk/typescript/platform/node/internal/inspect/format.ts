/** `util.format`, which `console.log` uses too. */

import { inspect } from "./inspect.ts";
import type { Options } from "./options.ts";

/** Whether the program has given the object its own text, as opposed to that of a built-in class. */
function hasOwnText(value: { toString?: unknown; [Symbol.toPrimitive]?: unknown }): boolean {
  const isWritten = (method: unknown): boolean =>
    typeof method === "function" && !Function.prototype.toString.call(method).includes("[native code]");
  return isWritten(value.toString) || isWritten(value[Symbol.toPrimitive]);
}

function toJson(value: unknown): string {
  try {
    return String(JSON.stringify(value));
  } catch (error) {
    if (error instanceof TypeError && /circular/i.test(error.message)) return "[Circular]";
    throw error;
  }
}

function convert(letter: string, value: unknown, options: Partial<Options>): string {
  const number = (parse: (value: string) => number): string =>
    inspect(typeof value === "symbol" ? Number.NaN : parse(value as string), options);
  switch (letter) {
    case "s": {
      const isPlainObject = typeof value === "object" && value !== null && !hasOwnText(value);
      const isInspected = isPlainObject || typeof value === "number" || typeof value === "bigint";
      return isInspected ? inspect(value, { ...options, depth: 0, colors: false }) : String(value);
    }
    case "d":
    case "i":
      return typeof value === "bigint" ? inspect(value, options) : number(letter === "d" ? Number : Number.parseInt);
    case "f":
      return number(Number.parseFloat);
    case "j":
      return toJson(value);
    case "o":
      return inspect(value, { ...options, showHidden: true, depth: 4 });
    case "O":
      return inspect(value, options);
    default:
      // `%c` takes CSS, which only a browser shows.
      return "";
  }
}

export function formatWithOptions(options: Partial<Options>, ...values: unknown[]): string {
  const parts: string[] = [];
  if (typeof values[0] === "string" && values.length > 1 && values[0].includes("%")) {
    const fill = (mark: string, letter: string): string =>
      letter === "%" ? "%" : values.length > 0 ? convert(letter, values.shift(), options) : mark;
    parts.push((values.shift() as string).replace(/%([sdifjoOc%])/g, fill));
  }
  for (const value of values) parts.push(typeof value === "string" ? value : inspect(value, options));
  return parts.join(" ");
}

export const format = (...values: unknown[]): string => formatWithOptions({}, ...values);
