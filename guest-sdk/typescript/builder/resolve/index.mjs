// Decides which file each import gets. Every callback is a round trip to esbuild's process, so each has a narrow filter.

import { join, relative } from "node:path";
import { resolveBuiltins } from "./builtins.mjs";
import { fromPackage, KIT } from "./kit.mjs";

/**
 * @typedef {import("esbuild").BuildOptions} BuildOptions
 * @typedef {import("esbuild").PluginBuild} PluginBuild
 * @typedef {{ path: string, importer: string }} Import
 */

/** @type {BuildOptions} Edition 1 prefers a package's builds for browsers and workers, as release 1 did. */
const AS_A_BROWSER = { platform: "browser", conditions: ["worker", "module"] };

/** @type {BuildOptions} esbuild's own platform `node` would leave the built-in modules out of the bundle. */
const AS_NODE = {
  platform: "neutral",
  conditions: ["node", "module-sync"],
  mainFields: ["main"],
  resolveExtensions: [".tsx", ".ts", ".jsx", ".js", ".json", ".node"],
  // Packages work out paths as they load, even if they never open a file.
  define: {
    __dirname: '"/handler"',
    __filename: '"/handler/bundle.js"',
    "import.meta.dirname": '"/handler"',
    "import.meta.filename": '"/handler/bundle.js"',
    "import.meta.url": '"file:///handler/bundle.js"',
  },
};

const BINARY = /\.(node|wasm)$/;
const BINARY_REMEDY = "use a package that is written in JavaScript, or have a worker use this one, with `ctx.call`";

/**
 * Returns esbuild's options for an edition. `optional` lists imports that are known to be missing.
 * @type {(edition: number, optional: Import[]) => BuildOptions}
 */
export function resolution(edition, optional) {
  /** @type {(build: PluginBuild) => void} */
  const setup = (build) => {
    resolveBuiltins(build, edition);
    refuseBinaries(build);
    resolveAdapter(build, edition);
    if (edition !== 1) avoidRandomPools(build);
    if (optional.length > 0) deferMissing(build, optional);
  };
  return {
    ...(edition === 1 ? AS_A_BROWSER : AS_NODE),
    alias: { "@stepwell/sdk": join(KIT, "src/index.ts") },
    external: ["stepwell:*"],
    loader: { ".md": "text" },
    plugins: [{ name: "stepwell", setup }],
  };
}

/**
 * The adapter for the AI SDK is in the kit, which has no `ai`. It gets the one that its importer would get.
 * @type {(build: PluginBuild, edition: number) => void}
 */
function resolveAdapter(build, edition) {
  const folder = join(KIT, "src/ai");
  let importersAi = "";
  build.onResolve({ filter: /^@stepwell\/sdk\/ai$/ }, async ({ path, importer, resolveDir }) => {
    if (edition === 1) return { errors: [{ text: `${path} needs edition 2; set \`edition = 2\` in handler.toml` }] };
    const found = await build.resolve("ai", { kind: "import-statement", importer, resolveDir });
    if (found.errors.length > 0) return { errors: [{ text: 'Could not resolve "ai"' }] };
    importersAi = found.path;
    return { path: join(folder, "index.ts") };
  });
  build.onResolve({ filter: /^ai$/ }, ({ resolveDir }) => (resolveDir === folder ? { path: importersAi } : undefined));
}

/** @type {(build: PluginBuild) => void} */
function refuseBinaries(build) {
  build.onLoad({ filter: BINARY, namespace: "file" }, ({ path, with: { type } }) => {
    if (type) return undefined;
    const name = describeBinary(relative(String(build.initialOptions.absWorkingDir), path));
    const refusal = `require("./platform/node/unsupported.ts").unsupported(...${JSON.stringify([name, BINARY_REMEDY])})`;
    return { contents: `module.exports = ${refusal}();`, resolveDir: KIT };
  });
}

/** @type {(path: string) => string} */
const describeBinary = (path) =>
  `the ${path.endsWith(".node") ? "native addon" : "WebAssembly module"} ${fromPackage(path)}`;

/**
 * A package often catches the refusal of its addon, and throws advice of its own on installing it, which cannot help.
 * @type {(path: string) => string | undefined}
 */
export const noteOn = (path) =>
  BINARY.test(path)
    ? `note: ${describeBinary(path)} is not supported in a Stepwell handler: ${BINARY_REMEDY}`
    : undefined;

/**
 * For Node.js, `nanoid` and most versions of `uuid` draw many ids' random bytes at once. A body that took some of them
 * would change the ids that handler code gets, and on replay the body does not run. So each id draws its own bytes.
 * @type {(build: PluginBuild) => void}
 */
function avoidRandomPools(build) {
  build.onLoad({ filter: /\/node_modules\/uuid\/dist[\w/-]*\/rng\.js$/, namespace: "file" }, () => ({
    contents: "export default () => crypto.getRandomValues(new Uint8Array(16));",
  }));
  build.onResolve({ filter: /^nanoid$/ }, async ({ path, kind, importer, resolveDir, pluginData }) => {
    if (pluginData) return undefined;
    const request = { kind, importer, resolveDir, pluginData: true };
    const forNode = await build.resolve(path, request);
    if (!/\/node_modules\/nanoid\/index\.c?js$/.test(forNode.path)) return undefined;
    const forBrowsers = await build.resolve(forNode.path.replace(/\.c?js$/, ".browser$&"), request);
    return forBrowsers.errors.length === 0 ? { path: forBrowsers.path } : undefined;
  });
}

/**
 * In Node.js, a package's `require` or `import()` of a missing module fails only when it runs. Packages rely on that
 * for the dependencies that are optional.
 * @type {(build: PluginBuild, optional: Import[]) => void}
 */
function deferMissing(build, optional) {
  const paths = new Set(optional.map(({ path }) => path.replace(/[^\w/@-]/g, ".")));
  build.onResolve({ filter: new RegExp(`^(${[...paths].join("|")})$`) }, ({ path, importer, kind }) => {
    const isMissing = optional.some((other) => other.path === path && other.importer === importer);
    if (!isMissing || kind === "import-statement") return undefined;
    const code = kind === "dynamic-import" ? "ERR_MODULE_NOT_FOUND" : "MODULE_NOT_FOUND";
    return { path: `${code} ${path}`, namespace: "missing", pluginData: [path, code] };
  });
  build.onLoad({ filter: /./, namespace: "missing" }, ({ pluginData }) => ({
    contents: `throw require("./builder/resolve/require.mjs").notFound(...${JSON.stringify(pluginData)});`,
    resolveDir: KIT,
  }));
}
