// Makes `createRequire` work for the modules that a file names literally. esbuild bundles only a plain `require`.

import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { RUNTIME } from "./kit.mjs";

/** Matches `require("a")`, `__require("a")` and `createRequire(import.meta.url)("a")`. */
const CALL = /require[\w$]*(?:\([^()]*\))?\(\s*["'`]([^"'`$\n]+)["'`]\s*\)/gi;

/**
 * Returns `node:module` as `importer` sees it: its `createRequire` knows the modules that `importer` asks for.
 * @type {(importer: string, isRequired: boolean) => import("esbuild").OnLoadResult}
 */
export function requiredBy(importer, isRequired) {
  const resolveDir = dirname(importer);
  // A file inside one of Yarn's archives cannot be read here, so its `createRequire` refuses every name.
  const text = importer.includes(".zip/") ? "" : readFileSync(importer, "utf8");
  const paths = new Set(text.includes("createRequire") ? Array.from(text.matchAll(CALL), ([, path = ""]) => path) : []);
  // The text may be a comment, and inside `try` esbuild does not mind a path that it cannot find.
  const loaders = [...paths].map((path) => {
    const literal = JSON.stringify(path);
    return `[${literal}, () => { try { return require(${literal}); } finally {} }]`;
  });
  const own = `requireFactory(new Map([${loaders}]))`;
  const contents = isRequired
    ? `const { requireFactory } = require(${JSON.stringify(RUNTIME)});
       module.exports = { ...require("node:module"), createRequire: ${own} };`
    : `import { requireFactory } from ${JSON.stringify(RUNTIME)};
       import base from "node:module";
       export * from "node:module";
       export const createRequire = ${own};
       export default { ...base, createRequire };`;
  return { contents, resolveDir };
}
