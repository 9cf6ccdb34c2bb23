// The part of module loading that is bundled into a handler. `builtins.mjs` generates the code that calls it.

import { unsupported } from "../../platform/node/unsupported.ts";
import { unbundled } from "./require.mjs";

/**
 * Stands in for an export that is not a function in Node.js. Its properties can be read, as packages do while they load,
 * but a call or a conversion fails by name.
 * @type {(name: string) => unknown}
 */
function unsupportedValue(name) {
  const refuse = unsupported(name);
  return new Proxy(refuse, {
    get(_, key) {
      if (key === Symbol.toPrimitive || key === Symbol.iterator || key === "toJSON") return refuse;
      const isProbe = typeof key === "symbol" || key === "then" || key === "__esModule";
      return isProbe || key === "prototype" ? Reflect.get(refuse, key) : unsupportedValue(`${name}.${key}`);
    },
  });
}

/**
 * Returns each of a built-in module's exports, with a refusal for each that the platform lacks. The refusals are also
 * added to the module's default export, except for those that packages test for and can do without: `newer` names,
 * and the members of `process`.
 * @param {string} name
 * @param {{ default: Record<string, unknown> } & Record<string, unknown>} file
 * @param {Record<"functions" | "values" | "newer", string[]>} names
 * @returns {Record<string, unknown>}
 */
export function complete(name, file, { functions, values, newer }) {
  const module = file.default;
  /** @type {Record<string, unknown>} */
  const exports = {};
  for (const key of [...functions, ...values, ...newer]) {
    if (key in file) exports[key] = file[key];
    else if (key in module) exports[key] = module[key];
    else exports[key] = (values.includes(key) ? unsupportedValue : unsupported)(`${name}.${key}`);
    if (!(key in module || newer.includes(key) || name === "process")) module[key] = exports[key];
  }
  return exports;
}

/**
 * Returns the `createRequire` of a file whose literal `require`s are `loaders`.
 * @param {Map<string, () => unknown>} loaders
 * @returns {(from: unknown) => (path: string) => unknown}
 */
export function requireFactory(loaders) {
  const url = import.meta.url;
  return (from) => {
    // The paths were resolved from the file itself, so they would be the wrong ones for another place.
    const isOwn = from === url || String(from) === url || `file://${from}` === url;
    /** @type {(path: string) => ((path: string) => unknown) | undefined} */
    const load = (path) => ((isOwn || path.startsWith("node:")) && loaders.get(path)) || undefined;
    return Object.assign((/** @type {string} */ path) => (load(path) ?? unbundled)(path), unbundled);
  };
}
