// Makes `createRequire` work for the modules that a file names literally. esbuild bundles only a plain `require`.

import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { RUNTIME } from "./kit.mjs";

/** Marks the paths that a file requires, among those that it imports. */
const MARK = "required:";

/**
 * Returns the literal paths that a file passes to a result of `createRequire`. Each likely call is rewritten as an
 * `import()`, and esbuild then lists those that are really code, and not comments or text.
 * @type {(esbuild: import("esbuild").PluginBuild["esbuild"], file: string) => Promise<string[]>}
 */
async function pathsRequiredIn(esbuild, file) {
  // A file inside one of Yarn's archives cannot be read here, so its `createRequire` refuses every name.
  const text = file.includes(".zip/") ? "" : readFileSync(file, "utf8");
  if (!text.includes("createRequire")) return [];
  /** @type {(pattern: string) => string[]} */
  const names = (pattern) =>
    Array.from(text.matchAll(new RegExp(pattern, "g")), ([, name = ""]) => name.replaceAll("$", "\\$"));
  const factories = ["createRequire", ...names(String.raw`createRequire(?:\s+as\s|\s*:)\s*([\w$]+)`)];
  // The first form is how TypeScript's CommonJS calls an import: `(0, module_1.createRequire)(...)`.
  const factory = String.raw`(?:\(0,\s*[\w$.]+\.createRequire\)|(?:[\w$]+\.)*(?:${factories.join("|")}))\(`;
  const bound = names(String.raw`(?<![\w$])([\w$]+)(?:\s*:\s*[\w.]+)?\s*=\s*(?:/\*[^*]*\*/\s*)?${factory}`);
  const callees = [...bound, "require", String.raw`${factory}[^()]*\)`];
  const call = new RegExp(String.raw`(?<![\w$.])(?:${callees.join("|")})\(\s*(["'\x60])([^"'\x60$\n]+)\1\s*\)`, "g");
  const loader = /\.[cm]?ts$/.test(file) ? "ts" : file.endsWith(".tsx") ? "tsx" : "jsx";
  const { metafile } = await esbuild
    .build({
      stdin: { contents: text.replace(call, `import($1${MARK}$2$1)`), loader },
      bundle: true,
      external: ["*"],
      format: "esm",
      logLevel: "silent",
      metafile: true,
      write: false,
    })
    // The build itself reports a mistake in the file, with its place.
    .catch(() => ({ metafile: undefined }));
  const imports = Object.values(metafile?.inputs ?? {}).flatMap((input) => input.imports);
  return [...new Set(imports.flatMap(({ path }) => (path.startsWith(MARK) ? [path.slice(MARK.length)] : [])))];
}

/**
 * Returns `node:module` as `importer` sees it: its `createRequire` knows the modules that `importer` asks for.
 * @type {(build: import("esbuild").PluginBuild, importer: string, isRequired: boolean) => Promise<import("esbuild").OnLoadResult>}
 */
export async function requiredBy(build, importer, isRequired) {
  const resolveDir = dirname(importer);
  const paths = await pathsRequiredIn(build.esbuild, importer);
  // Inside `try`, esbuild leaves a path that it cannot find to fail at run time.
  const loaders = paths.map((path) => {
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
