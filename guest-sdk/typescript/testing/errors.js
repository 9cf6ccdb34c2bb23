// Makes errors that point at the user's own line.

import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** A bundler may show this folder as a URL or as a path. */
const HERE = [new URL(".", import.meta.url).href, fileURLToPath(new URL(".", import.meta.url))];

export class Failure extends Error {
  /** @param {string} code @param {string} message @param {import("./api.js").FailureOptions} options */
  constructor(code, message, { retryAfter, retryable = retryAfter !== undefined, details } = {}) {
    super(message);
    this.name = "Failure";
    this.code = code;
    this.retryable = retryable;
    this.retryAfter = retryAfter;
    this.details = details;
  }
}

/** @type {(line: string) => boolean} */
const isFrame = (line) => /^\s+at /.test(line);

/** @type {(error: Error) => string[]} */
const withoutOurFrames = ({ stack = "" }) =>
  stack.split("\n").filter((line) => !(isFrame(line) && HERE.some((folder) => line.includes(folder))));

/** @type {(site: Error) => string[]} */
const framesOf = (site) => withoutOurFrames(site).filter(isFrame);

/**
 * Gives an error the stack of the user's call, which `site` has recorded.
 * @type {(error: Error, site: Error) => Error}
 */
export function thrownAt(error, site) {
  error.stack = [`${error.name}: ${error.message}`, ...framesOf(site)].join("\n");
  return error;
}

/** @type {(site: Error) => string | undefined} */
export function callerFile(site) {
  const file = framesOf(site)[0]?.match(/(?:\(|at (?:async )?)((?:file:\/)?\/.*):\d+:\d+\)?$/)?.[1];
  return file?.startsWith("file:") ? fileURLToPath(file) : file;
}

/**
 * Prepares a test's failure for its runner. The error keeps its class and fields, from which a runner draws its diff.
 * @type {(thrown: unknown, notes: string[]) => unknown}
 */
export function addNotes(thrown, notes) {
  const error = thrown instanceof Error ? thrown : new Error(String(thrown));
  const [before, stack] = [error.message, withoutOurFrames(error).join("\n")];
  const news = notes.filter((note) => !before.includes(note));
  const value = news.length > 0 ? `${before.trimEnd()}\n\n${news.join("\n")}` : before;
  // The message of a `DOMException` has no setter.
  Object.defineProperty(error, "message", { value, configurable: true, writable: true });
  error.stack = before && stack.includes(before) ? stack.replace(before, () => value) : `${value}\n${stack}`;
  return error;
}

/** @type {(others: object) => void} */
export function refuseUnknown(others) {
  const [name] = Object.keys(others);
  if (name === undefined) return;
  const error = new TypeError(`there is no option \`${name}\` here; correct it, or leave it out`);
  throw thrownAt(error, error);
}

/** @type {(path: string | URL) => string} */
export const pathOf = (path) => (path instanceof URL ? fileURLToPath(path) : resolve(path));
