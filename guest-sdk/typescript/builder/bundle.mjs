// Joins a project, its packages, the platform and the SDK into one script.

import { existsSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import * as esbuild from "esbuild";
import { placeFiles } from "./places.mjs";

const SDK = fileURLToPath(new URL("..", import.meta.url));

/**
 * `files` are for the engine, and `inputs` are the paths that were read.
 * @type {(settings: import("./build.mjs").Settings) => Promise<{ code: Uint8Array, files: Record<string, Uint8Array>, inputs: string[] }>}
 */
export async function bundle({ project, entry }) {
  const contents = `
    import { load } from ${JSON.stringify(join(SDK, "platform/main.ts"))};
    load(() => import(${JSON.stringify(entry)}));`;
  const building = esbuild.build({
    stdin: { contents, resolveDir: project },
    absWorkingDir: project,
    alias: { "@stepwell/sdk": join(SDK, "src/index.ts") },
    bundle: true,
    conditions: ["worker", "module"],
    external: ["stepwell:*"],
    format: "esm",
    legalComments: "none",
    loader: { ".md": "text" },
    logLevel: "silent",
    metafile: true,
    // It drops the comments that name each file's path.
    minifyWhitespace: true,
    lineLimit: 200,
    outfile: "bundle.js",
    plugins: [{ name: "stepwell", setup: nodeModules }],
    sourcemap: "external",
    sourcesContent: false,
    target: "es2024",
    write: false,
  });
  const { outputFiles, metafile } = await building.catch(async (failure) => {
    throw failure.errors
      ? new Error((await esbuild.formatMessages(failure.errors, { kind: "error" })).join(""))
      : failure;
  });
  const [map, code] = /** @type {[esbuild.OutputFile, esbuild.OutputFile]} */ (outputFiles);
  const inputs = Object.keys(metafile.inputs).map((path) => resolve(project, path));
  /** @type {(file: string) => boolean} */
  const isOurs = (file) => file === "<stdin>" || resolve(project, file).startsWith(SDK);
  return {
    code: code.contents,
    files: placeFiles(map.text, (file) => (isOurs(file) ? null : file)),
    // The lock file stands for the packages.
    inputs: inputs.filter((path) => !path.startsWith(SDK) && !relative(project, path).startsWith("node_modules")),
  };
}

/** @type {(build: esbuild.PluginBuild) => void} */
function nodeModules(build) {
  build.onResolve({ filter: /^(node:)?[a-z_0-9/]+$/ }, ({ path, kind }) => {
    if (!isBuiltin(path)) return undefined;
    const file = join(SDK, "platform/node", `${path.replace("node:", "")}.ts`);
    if (!existsSync(file)) return { path, namespace: "absent" };
    return kind === "require-call" ? { path: file, namespace: "required" } : { path: file };
  });
  build.onLoad({ filter: /./, namespace: "required" }, ({ path }) => ({
    contents: `module.exports = require(${JSON.stringify(path)}).default`,
    resolveDir: SDK,
  }));
  build.onLoad({ filter: /./, namespace: "absent" }, () => ({ contents: "module.exports = {}" }));
}
