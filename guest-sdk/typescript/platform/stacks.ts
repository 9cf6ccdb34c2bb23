/** Gives `error.stack` the form that it has in Node.js, with the project's files and lines in place of the bundle's. */

import { takeFile } from "stepwell:engine";
import { takeJson } from "./settings.ts";

/** The platform's and the SDK's files are `null`. */
const FILES = takeJson<(string | null)[]>("files");
/** A row for each place where the original line changes: the bundle's line and column, the file, and its line. */
const PLACES = new Uint32Array((takeFile("places") as Uint8Array).buffer);
const ROW = 4;

const FRAME = /^ {4}at (?:(.*) \()?bundle\.js:(\d+):(\d+)\)?$/;

/** Returns `FILE:LINE`, for a line and a column that count from 1. */
function placeOf(line: number, column: number): string | undefined {
  let low = 0;
  for (let high = PLACES.length / ROW; low < high; ) {
    const middle = (low + high) >>> 1;
    const order = (PLACES[middle * ROW] as number) - line || (PLACES[middle * ROW + 1] as number) - column;
    if (order <= 0) low = middle + 1;
    else high = middle;
  }
  const file = FILES[PLACES[(low - 1) * ROW + 2] ?? -1];
  return file ? `${file}:${PLACES[(low - 1) * ROW + 3]}` : undefined;
}

function present(error: object, stack: unknown): unknown {
  // A package that sets `Error.prepareStackTrace` has made a stack of its own.
  if (typeof stack !== "string" || (stack !== "" && !stack.startsWith("    at "))) return stack;
  const lines = [Error.prototype.toString.call(error)];
  for (const frame of stack.split("\n")) {
    const [, name, line, column] = FRAME.exec(frame) ?? [];
    const place = line && placeOf(Number(line), Number(column));
    // The bundler names the function that holds a file's top-level code after the file.
    const isNamed = name && name !== "<anonymous>" && !place?.startsWith(`${name}:`);
    if (place) lines.push(isNamed ? `    at ${name} (${place})` : `    at ${place}`);
  }
  return lines.join("\n");
}

// Most stacks are never read, so each is worked out only then.
const { get, set } = Object.getOwnPropertyDescriptor(Error.prototype, "stack") as Required<PropertyDescriptor>;

function replace(this: object, value: unknown): void {
  Object.defineProperty(this, "stack", { value, writable: true, enumerable: false, configurable: true });
}

Object.defineProperty(Error.prototype, "stack", {
  get(this: object): unknown {
    return present(this, get.call(this));
  },
  set(this: object, value: unknown): void {
    if (this === Error.prototype) set.call(this, value);
    else replace.call(this, value);
  },
});

/** Turns a stack that the engine has stored on the object itself into one that is worked out when it is read. */
function presentOwnStack(error: object): void {
  const { value } = Object.getOwnPropertyDescriptor(error, "stack") ?? {};
  Object.defineProperty(error, "stack", { get: () => present(error, value), set: replace, configurable: true });
}

const engine = Error as unknown as {
  captureStackTrace(target: object, above?: unknown): void;
  stackTraceLimit: number;
  prepareStackTrace: ((error: Error, sites: object[]) => unknown) | undefined;
};
const capture = engine.captureStackTrace;
engine.captureStackTrace = function captureStackTrace(target: object, above: unknown = captureStackTrace): void {
  capture(target, above);
  presentOwnStack(target);
};
// The platform's frames count towards the limit, although they are left out.
engine.stackTraceLimit = 32;

/** The engine shows a call site only to `prepareStackTrace`. */
function callSitePrototype(): Record<string, () => unknown> {
  const holder: { stack?: object[] } = {};
  engine.prepareStackTrace = (_, sites) => sites;
  capture(holder);
  engine.prepareStackTrace = undefined;
  return Object.getPrototypeOf(holder.stack?.[0]);
}

// Packages such as `depd` call these methods of V8's call sites as they load.
const callSite = callSitePrototype();
for (const name of ["isEval", "isToplevel", "isAsync", "isPromiseAll"]) callSite[name] = () => false;
for (const name of ["getThis", "getEvalOrigin"]) callSite[name] = () => undefined;
for (const name of ["getTypeName", "getMethodName"]) callSite[name] = () => null;

// The engine stores the stack of a `DOMException` on the object itself.
globalThis.DOMException = new Proxy(DOMException, {
  construct(target, values, newTarget): object {
    const error = Reflect.construct(target, values, newTarget);
    presentOwnStack(error);
    return error;
  },
});
Object.defineProperty(DOMException.prototype, "constructor", { value: DOMException });
