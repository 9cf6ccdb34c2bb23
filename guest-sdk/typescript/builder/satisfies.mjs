// Judges one installed package against what a package.json asks for: where it came from, and its version.

import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { load, membersOf } from "./workspace.mjs";

/**
 * @typedef {import("./workspace.mjs").Workspace} Workspace
 * @typedef {import("./locate.mjs").Found} Found
 */

/** @type {(version: string | undefined, range: string) => boolean} */
const isInRange = (version, range) => range === version || load("semver/functions/satisfies")(version, range);

/** @type {(range: string) => boolean} */
const isRange = (range) => /^\d+\.\d+\.\d+$/.test(range) || load("semver/ranges/valid")(range) !== null;

/**
 * Returns what the workspace puts in the place of every dependency on `name`, if anything.
 * @type {(name: string, workspace: Workspace) => string | undefined}
 */
export function overrideOf(name, { manager, manifest, settings }) {
  const { overrides, resolutions, pnpm } = manifest;
  const ofPnpm = { ...resolutions, ...pnpm?.overrides, ...settings.overrides };
  const specs = { npm: overrides, yarn: resolutions, pnpm: ofPnpm, bun: { ...resolutions, ...overrides } }[manager];
  const spec = specs?.[name] ?? specs?.[`**/${name}`];
  // npm's `$NAME` repeats the root's own dependency.
  return typeof spec === "string" && !spec.startsWith("$") ? spec : undefined;
}

/**
 * Returns a test of whether `found` is what `spec`, written in the folder `from`, asks for.
 * @type {(workspace: Workspace) => (name: string, spec: string, from: string, found: Found) => boolean}
 */
export function satisfiedIn(workspace) {
  const { root, manager, settings, lock } = workspace;
  /** @type {Record<string, Record<string, string> | undefined>} */
  const catalogs = { default: settings.catalog, ...settings.catalogs };
  /** @type {Map<string | undefined, string | undefined> | undefined} */
  let members;

  return (name, declared, from, { folder, name: foundName, version, isLinked }) => {
    const catalog = /^catalog:(.*)/.exec(declared)?.[1];
    const spec = String(catalog === undefined ? declared : (catalogs[catalog || "default"]?.[name] ?? declared));
    // pnpm can be told to copy a workspace's package in place of a link.
    if (spec.startsWith("workspace:")) return isLinked || /\/\.pnpm\/[^/]*file\+/.test(String(folder));

    const [, path] = /^(?:file:|link:|portal:|(?=\.{0,2}\/))(.*)/.exec(spec) ?? [];
    if (path !== undefined) {
      const target = resolve(from, path);
      if (isLinked) return existsSync(target) && realpathSync.native(target) === folder;
      // A copy does not show where it came from, but the lock file of the install that made it does.
      return lock.includes(path.replace(/^\.\//, "")) && (folder?.startsWith(`${root}/`) ?? true);
    }

    const [, alias = name, range = spec] = /^npm:(?:(@?[^@]+)@)?(.*)/.exec(spec) ?? [];
    // The same goes for a tag, a commit or a URL.
    if (!isRange(range)) return !isLinked && (!lock || lock.includes(spec));
    if ((foundName ?? alias) !== alias) return false;
    if (isLinked) return range === "*" || isInRange(version, range);
    // Where a package of the workspace fits, it is the one that is meant, and a registry's copy is a stranger's.
    if (spec === range && (manager !== "pnpm" || settings.linkWorkspacePackages)) {
      members ??= membersOf(root);
      if (members.has(name) && (range === "*" || isInRange(members.get(name), range))) return false;
    }
    return isInRange(version, range);
  };
}
