// Joins a project, its packages and the SDK into one script, with a table of where its lines came from.

import { isBuiltin } from "node:module";
import { join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { decodedMappings, TraceMap } from "@jridgewell/trace-mapping";
import * as esbuild from "esbuild";

const SDK = fileURLToPath(new URL("../src", import.meta.url));

/** @type {(project: string, entry: string) => Promise<{ code: string, inputs: string[] }>} */
export async function bundle(project, entry) {
  const contents = `
    import { load } from ${JSON.stringify(join(SDK, "main.ts"))};
    export const run = await load(() => import(${JSON.stringify(entry)}));`;
  const building = esbuild.build({
    stdin: { contents, resolveDir: project },
    absWorkingDir: project,
    alias: { "@stepwell/sdk": join(SDK, "index.ts") },
    bundle: true,
    conditions: ["worker", "module"],
    external: ["stepwell:*"],
    format: "esm",
    legalComments: "none",
    loader: { ".md": "text" },
    logLevel: "silent",
    metafile: true,
    // It drops the comments that name each file's path, and the lines stay short enough for stacks.
    minifyWhitespace: true,
    lineLimit: 200,
    outfile: "bundle.js",
    plugins: [{ name: "stepwell", setup: withoutNode }],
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
  const [map = "", code = ""] = outputFiles.map((file) => file.text);
  const inputs = Object.keys(metafile.inputs).map((path) => resolve(project, path));
  return {
    code: `const STEPWELL_PLACES = JSON.parse(${JSON.stringify(JSON.stringify(places(project, map)))});\n${code}`,
    // The lock file stands for the packages.
    inputs: inputs.filter((path) => !path.startsWith(SDK) && !relative(project, path).startsWith("node_modules")),
  };
}

/**
 * The table that `src/stack.ts` reads. Its first line is the table's own.
 * @type {(project: string, text: string) => { files: (string | null)[], lines: string[] }}
 */
function places(project, text) {
  const map = new TraceMap(text);
  const files = map.sources.map((source) => decodeURIComponent(source ?? ""));
  const lines = decodedMappings(map).map((pieces) => {
    const changes = pieces.filter(([, file, line], at) => file !== pieces[at - 1]?.[1] || line !== pieces[at - 1]?.[2]);
    return changes.map(([column, file, line = 0]) => [column, file, line + 1]).join(";");
  });
  /** @type {(file: string) => boolean} */
  const isOurs = (file) => file === "<stdin>" || resolve(project, file).startsWith(SDK);
  return { files: files.map((file) => (isOurs(file) ? null : file)), lines: ["", ...lines] };
}

/**
 * A module of Node.js is replaced by the package of its name, if that is installed. Packages often ask
 * for one on a path that is never taken, so only a plain import fails the build.
 * @type {(build: esbuild.PluginBuild) => void}
 */
function withoutNode(build) {
  build.onResolve({ filter: /^(node:)?[a-z_0-9/]+$/ }, async ({ path, kind, importer, resolveDir, pluginData }) => {
    if (pluginData || !isBuiltin(path)) return undefined;
    const name = path.replace("node:", "");
    const found = await build.resolve(name, { kind, importer, resolveDir, pluginData: true });
    if (found.errors.length === 0) return { path: found.path, namespace: found.namespace };
    const text =
      `handlers do not run in Node.js, so there is no "${path}". Use the web's API (fetch, crypto, streams, ` +
      `TextEncoder), a package that works in browsers, or a port installed under the name "${name}"`;
    return kind === "import-statement" ? { errors: [{ text }] } : { path, namespace: "absent", pluginData: text };
  });
  build.onLoad({ filter: /./, namespace: "absent" }, ({ pluginData }) => ({
    contents: `throw new Error(${JSON.stringify(pluginData)})`,
  }));
}
