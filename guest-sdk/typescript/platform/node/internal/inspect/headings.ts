/** What `util.inspect` writes ahead of an object's entries. */

import type { Options } from "./options.ts";
import { showPrimitive } from "./primitives.ts";

export function classOf(value: object): string | undefined {
  for (let holder = value; holder !== null; holder = Object.getPrototypeOf(holder)) {
    const maker = Object.getOwnPropertyDescriptor(holder, "constructor")?.value;
    const isMaker = typeof maker === "function" && Object.prototype.isPrototypeOf.call(maker.prototype ?? {}, value);
    if (isMaker && maker.name) return String(maker.name);
  }
  return Object.getPrototypeOf(value) === null ? undefined : "Object";
}

/** Returns the class, the size and the tag, as in `Orders(2) [Map]`. */
export function nameOf(value: object, size?: number): string {
  const name = classOf(value);
  const tag = (value as { [Symbol.toStringTag]?: unknown })[Symbol.toStringTag];
  const sized = (name ?? "[Object: null prototype]") + (size === undefined ? "" : `(${size})`);
  return typeof tag === "string" && tag !== "" && tag !== name ? `${sized} [${tag}]` : sized;
}

function functionHeading(value: { name: string }): string {
  if (/^class\b/.test(Function.prototype.toString.call(value))) {
    const parent = Object.getPrototypeOf(value)?.name;
    return `[class ${value.name || "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
  }
  return `[${classOf(value) ?? "Function"}${value.name ? `: ${value.name}` : " (anonymous)"}]`;
}

function errorHeading(error: Error, indent: number): string {
  const summary = Error.prototype.toString.call(error);
  let stack = error.stack ? String(error.stack) : summary;
  // The engine gives the errors that it makes itself a stack without its first line.
  if (stack.startsWith("    at ")) stack = `${summary}\n${stack.trimEnd()}`;
  // A subclass that sets no `name` still shows its own.
  const name = classOf(error) ?? "";
  if (name.endsWith("Error") && !stack.split("\n", 1)[0]?.includes(name)) {
    stack = stack.replace(/^\w*Error\b/, (given) => (name.includes(given) ? name : `${name} [${given}]`));
  }
  return (stack.includes("\n    at ") ? stack : `[${stack}]`).replaceAll("\n", `\n${" ".repeat(indent)}`);
}

/** Returns the text of an object that needs no braces unless it has properties: a function, an error, a date... */
export function headingOf(value: object, options: Options, indent: number): string | undefined {
  if (typeof value === "function") return options.stylize(functionHeading(value), "special");
  if (Object.getPrototypeOf(value) === Object.prototype) return undefined;
  if (value instanceof Error) return errorHeading(value, indent);
  if (value instanceof RegExp) return options.stylize(String(value), "regexp");
  if (value instanceof Date) return options.stylize(new Date(value.getTime()).toJSON() ?? "Invalid Date", "date");
  const Box = [Number, String, Boolean, BigInt, Symbol].find((each) => value instanceof each);
  return Box && `[${Box.name}: ${showPrimitive(Reflect.apply(Box.prototype.valueOf, value, []), options, indent)}]`;
}
