// Resolves Node.js's built-in modules to the platform's, with a refusal for each export that the platform lacks.

import { existsSync, readFileSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { requiredBy } from "./create-require.mjs";
import { isOurs, KIT, RUNTIME } from "./kit.mjs";

/** @typedef {import("esbuild").PluginBuild} PluginBuild */

/** @type {Record<string, Record<"functions" | "values" | "newer", string>>} A name has `node:` if it needs it. */
const EXPORTS = JSON.parse(readFileSync(new URL("exports.json", import.meta.url), "utf8"));
const NAMES = [...Object.keys(EXPORTS), "sys"];

/** The ports that the platform's own packages ask for. The platform has each of them already. */
const PORTS = /^(process\/|string_decoder\/|abort-controller)$/;

/** The modules that have a file mainly so that packages can load, and that refuse most uses. */
const MOSTLY_REFUSED = /^(cluster|dns|fs|http2|module|net|os|tls|worker_threads)(\/|$)/;

/** @type {(name: string) => string} */
const fileOf = (name) => join(KIT, "platform/node", `${name}.ts`);

/** @type {(name: string) => boolean} */
const works = (name) => name === "sys" || (existsSync(fileOf(name)) && !MOSTLY_REFUSED.test(name));

/** @type {(build: PluginBuild, edition: number) => void} */
export function resolveBuiltins(build, edition) {
  build.onResolve({ filter: new RegExp(`^(node:)?(${NAMES.join("|")})$`) }, async (request) => {
    const { path, kind, importer, resolveDir, namespace, pluginData } = request;
    if (pluginData) return undefined;
    const name = path.replace("node:", "");
    // In edition 1 any package of that name wins. In edition 2 only the project's own `paths` or `baseUrl` can.
    const mayBeReplaced = edition === 1 || (path === name && !importer.includes("/node_modules/"));
    if (mayBeReplaced && namespace === "file" && !isOurs(importer)) {
      const found = await build.resolve(name, { kind, importer, resolveDir, pluginData: true });
      if (found.errors.length === 0 && (edition === 1 || !found.path.includes("/node_modules/"))) {
        // A bare name is left to esbuild, which alone can tell that a `browser` field has emptied it.
        if (path === name) return undefined;
        if (isAbsolute(found.path)) return { path: found.path, namespace: found.namespace };
      }
    }
    // Release 1 threw here, and a package that catches the error has a way to do without the module.
    if (edition === 1 && kind !== "import-statement" && namespace === "file" && !isOurs(importer) && !works(name)) {
      return { path: name, namespace: "refused" };
    }
    if (name === "module" && namespace === "file" && !isOurs(importer)) {
      const path = relative(String(build.initialOptions.absWorkingDir), importer);
      return { path, namespace: "module-of", suffix: `?${kind}`, pluginData: importer };
    }
    return builtin(name === "sys" ? "util" : name, namespace === "require" ? "import-statement" : kind);
  });
  build.onResolve({ filter: PORTS }, ({ path, kind, importer }) => {
    if (!isOurs(importer)) return undefined;
    return path.endsWith("/") ? builtin(path.slice(0, -1), kind) : { path, namespace: "global" };
  });

  /** @type {(contents: string) => import("esbuild").OnLoadResult} */
  const code = (contents) => ({ contents, resolveDir: KIT });
  build.onLoad({ filter: /./, namespace: "node" }, ({ path }) => code(facade(path)));
  build.onLoad({ filter: /./, namespace: "require" }, ({ path }) =>
    code(`module.exports = require("node:${path}").default;`),
  );
  build.onLoad({ filter: /./, namespace: "refused" }, ({ path }) => {
    const remedy = "in edition 1 it cannot even be loaded; with `edition = 2` in handler.toml it fails only when used";
    return code(`require("./platform/node/unsupported.ts").unsupported("${path}", ${JSON.stringify(remedy)})();`);
  });
  build.onLoad({ filter: /./, namespace: "global" }, () => code("module.exports = globalThis;"));
  build.onLoad({ filter: /./, namespace: "module-of" }, ({ pluginData, suffix }) =>
    requiredBy(build, pluginData, suffix === "?require-call"),
  );
}

/** @type {(name: string, kind: string) => import("esbuild").OnResolveResult} */
const builtin = (name, kind) => ({ path: name, namespace: kind === "require-call" ? "require" : "node" });

/**
 * Returns an ES module that has every export of the built-in module `name`.
 * @type {(name: string) => string}
 */
function facade(name) {
  const listed = Object.entries(EXPORTS[name] ?? EXPORTS[`node:${name}`] ?? {});
  const names = Object.fromEntries(listed.map(([kind, text]) => [kind, text.split(" ").filter(Boolean)]));
  const path = fileOf(name);
  const file = existsSync(path)
    ? `import * as $file from ${JSON.stringify(path)}; export * from ${JSON.stringify(path)};`
    : "const $file = { default: {} };";
  const bindings = Object.values(names).flat();
  return `${file}
    import { complete } from ${JSON.stringify(RUNTIME)};
    const $all = complete(${JSON.stringify(name)}, $file, ${JSON.stringify(names)});
    const $default = $file.default;
    ${bindings.map((key) => `const $_${key} = /* @__PURE__ */ (() => $all.${key})();`).join("")}
    export { $default as default, ${bindings.map((key) => `$_${key} as ${key}`)} };`;
}
