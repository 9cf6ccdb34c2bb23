// Lists the files whose change must cause a new build. The host compares their content, and notices one that appears.

import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { withoutVirtual } from "./locate.mjs";
import { isOurs } from "./resolve/kit.mjs";
import { ancestry, recordsAt, textOf } from "./workspace.mjs";

const CONFIGS = ["tsconfig.json", "jsconfig.json"];

/**
 * Adds source files to `inputs`, with the settings that the bundler looks for in and above their folders.
 * @type {(inputs: Set<string>, files: string[]) => void}
 */
export function addSources(inputs, files) {
  const folders = new Set();
  const installs = new Set();
  for (const file of files.filter((file) => !isOurs(file)).map(withoutVirtual)) {
    // A package manager's own records stand for the thousands of files that it has installed.
    const [, root] = /^(.*?)\/node_modules\//.exec(file) ?? [];
    if (root !== undefined) {
      installs.add(root);
      continue;
    }
    // esbuild's name for a file may end in the import's query or attributes.
    inputs.add(existsSync(file) ? file : file.replace(/([?#][^/]*| with \{.*\})$/, ""));
    for (const folder of ancestry(dirname(file))) folders.add(folder);
  }
  for (const root of installs) for (const record of recordsAt(root)) inputs.add(record);
  const configs = new Set([...folders].flatMap((folder) => CONFIGS.map((name) => join(folder, name))));
  for (const config of configs) {
    inputs.add(config);
    for (const base of basesOf(config)) configs.add(base);
  }
  for (const folder of folders) inputs.add(join(folder, "package.json"));
}

/**
 * Returns the files that a config's `extends` may mean. One too many, such as from a comment, does no harm.
 * @type {(config: string) => string[]}
 */
function basesOf(config) {
  if (!config.endsWith(".json")) return [];
  const lists = textOf(config).matchAll(/"extends"\s*:[^"[]*("[^"]*"|\[[^\]]*\])/g);
  const names = [...lists].flatMap(([, list = ""]) => Array.from(list.matchAll(/"([^"]*)"/g), ([, name = ""]) => name));
  return names.flatMap((name) => {
    if (/^[./]/.test(name)) return spellings(resolve(dirname(config), name));
    const packaged = ancestry(dirname(config)).flatMap((folder) => spellings(join(folder, "node_modules", name)));
    return [...packaged.filter((path) => existsSync(path)), ...exported(name, config)].map(real);
  });
}

/** @type {(path: string) => string[]} */
const spellings = (path) => (path.endsWith(".json") ? [path] : [`${path}.json`, join(path, "tsconfig.json")]);

/** @type {(path: string) => string} */
const real = (path) => realpathSync.native(path);

/**
 * A package may also name its configs in `exports`.
 * @type {(name: string, config: string) => string[]}
 */
function exported(name, config) {
  try {
    return [createRequire(config).resolve(name)];
  } catch {
    return [];
  }
}
