// Finds the installed package that a name means, in node_modules or in the table of Yarn's Plug'n'Play.

import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { ancestry, manifestOf, textOf } from "./workspace.mjs";

/**
 * @typedef {{ folder?: string, name: string | undefined, version: string | undefined, isLinked: boolean }} Found
 * @typedef {(name: string, from: string) => Found | undefined} Locator
 * @typedef {{ packageLocation: string, linkType: string, packageDependencies: [string, string | [string, string] | null][] }} Entry
 */

/** Yarn writes its table into `.pnp.cjs` as JSON in a string. That file is a program, which a build must not run. */
const TABLE = /(?:RAW_RUNTIME_STATE =\s*|hydrateRuntimeState\(JSON\.parse\()'([^'\\]*(?:\\.[^'\\]*)*)'/s;

/**
 * Returns `undefined` if Yarn's table has a form that is not known here, which leaves it to the bundler.
 * @type {(workspace: import("./workspace.mjs").Workspace) => Locator | undefined}
 */
export function locatorFor({ root, manager }) {
  const program = manager === "yarn" && textOf(join(root, ".pnp.cjs"));
  if (!program) return inNodeModules;
  const inline = TABLE.exec(program)?.[1]?.replace(/\\(?:\r?\n|(.))/g, "$1");
  const table = inline ?? textOf(join(root, ".pnp.data.json"));
  return table ? inPlugAndPlay(root, JSON.parse(table).packageRegistryData) : undefined;
}

/** @type {(folder: string) => Found} */
function at(folder) {
  const { name, version } = manifestOf(folder);
  return { folder, name, version, isLinked: !folder.includes("/node_modules/") };
}

/** @type {Locator} */
function inNodeModules(name, from) {
  const link = ancestry(from)
    .map((folder) => join(folder, "node_modules", name))
    .find((folder) => existsSync(folder));
  const found = link === undefined ? undefined : at(realpathSync.native(link));
  // An interrupted install can leave an empty folder.
  return found?.isLinked || (link && existsSync(join(link, "package.json"))) ? found : undefined;
}

/** @type {(root: string, packages: [string, [string, Entry][]][]) => Locator} */
function inPlugAndPlay(root, packages) {
  const byName = new Map(packages.map(([name, references]) => [name, new Map(references)]));
  const entries = packages.flatMap(([, references]) => references.map(([, entry]) => entry));
  const byFolder = new Map(entries.map((entry) => [resolve(root, entry.packageLocation), entry]));
  return (name, from) => {
    const target = new Map(byFolder.get(from)?.packageDependencies).get(name);
    if (!target) return undefined;
    const [realName, reference] = Array.isArray(target) ? target : [name, target];
    const entry = byName.get(realName)?.get(reference);
    if (!entry) return undefined;
    const folder = withoutVirtual(resolve(root, entry.packageLocation));
    if (!existsSync(folder.replace(/(?<=\.zip)\/.*/, ""))) return undefined;
    if (entry.linkType === "SOFT") return at(realpathSync.native(folder));
    return { name: realName, version: /(?:npm:|#version=|&version=)([^#&:]+)/.exec(reference)?.[1], isLinked: false };
  };
}

/**
 * Plug'n'Play gives a package that has peers a path that is not on disk: `__virtual__/NAME/UPS/REST`.
 * @type {(path: string) => string}
 */
export function withoutVirtual(path) {
  const [, base = "", ups, rest = ""] = /^(.*)\/__virtual__\/[^/]+\/(\d+)\/(.*)/.exec(path) ?? [];
  return ups ? join(base, "../".repeat(Number(ups)), rest) : path;
}
