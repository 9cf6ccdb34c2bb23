// Finds the workspace that a project belongs to, and the package manager that it uses.

import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, relative } from "node:path";

/**
 * @typedef {Record<string, string>} Specs
 * @typedef {"dependencies" | "devDependencies" | "peerDependencies" | "optionalDependencies"} DependencyKind
 * @typedef {Partial<Record<DependencyKind, Specs>> & { version?: string, packageManager?: string,
 *   workspaces?: string[] | { packages?: string[] }, overrides?: Specs, resolutions?: Specs,
 *   pnpm?: { overrides?: Specs }, bundleDependencies?: string[] | boolean, bundledDependencies?: string[] }} Manifest
 * @typedef {{ packages?: string[], catalog?: Specs, catalogs?: Record<string, Specs>, overrides?: Specs }} Settings
 * @typedef {keyof typeof MANAGERS} Manager
 * @typedef {{ root: string, manager: Manager, manifest: Manifest, settings: Settings, lock: string }} Workspace
 */

/** For each manager: its lock files, the files that an install leaves behind, and the file with its settings. */
const MANAGERS = {
  pnpm: { locks: ["pnpm-lock.yaml"], marks: ["node_modules/.pnpm/lock.yaml"], settings: "pnpm-workspace.yaml" },
  yarn: {
    locks: ["yarn.lock"],
    marks: ["node_modules/.yarn-integrity", "node_modules/.yarn-state.yml", ".pnp.cjs"],
    settings: ".yarnrc.yml",
  },
  npm: {
    locks: ["npm-shrinkwrap.json", "package-lock.json"],
    marks: ["node_modules/.package-lock.json"],
    settings: ".npmrc",
  },
  bun: { locks: ["bun.lock", "bun.lockb"], marks: [], settings: "bunfig.toml" },
};

/** Loads a package of the builder's only when it is needed, since most builds need neither `yaml` nor `semver`. */
export const load = createRequire(import.meta.url);

/** @type {(path: string) => string} */
export const textOf = (path) => (existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : "");

/** @type {(folder: string) => string[]} */
export const ancestry = (folder) => (dirname(folder) === folder ? [folder] : [folder, ...ancestry(dirname(folder))]);

/** @type {(path: string, parse: (text: string) => unknown) => object} */
function objectIn(path, parse) {
  try {
    const value = parse(textOf(path) || "{}") ?? {};
    if (typeof value === "object" && !Array.isArray(value)) return value;
    throw new Error("it must hold an object");
  } catch (error) {
    throw new Error(`error: ${path} is not valid: ${/** @type {Error} */ (error).message}`);
  }
}

/** @type {(folder: string) => Manifest} */
export const manifestOf = (folder) => objectIn(join(folder, "package.json"), JSON.parse);

/** @type {(folder: string, file: string) => Settings} */
const settingsOf = (folder, file) =>
  existsSync(join(folder, file)) ? objectIn(join(folder, file), load("yaml").parse) : {};

/**
 * A project that no workspace lists is a root by itself, even if it lies inside a workspace's folder.
 * @type {(project: string) => Workspace}
 */
export function workspaceOf(project) {
  const root = ancestry(project).find((folder) => folder !== project && lists(folder, project)) ?? project;
  const manifest = manifestOf(root);
  const manager = managerOf(root, manifest);
  const lock = MANAGERS[manager].locks.map((name) => textOf(join(root, name))).find(Boolean) ?? "";
  const settings = manager === "pnpm" || manager === "yarn" ? settingsOf(root, MANAGERS[manager].settings) : {};
  return { root, manager, manifest, settings, lock };
}

/**
 * Returns the files that show what is locked and installed at `root`, whether they exist or not.
 * @type {(root: string) => string[]}
 */
export const recordsAt = (root) =>
  Object.values(MANAGERS)
    .flatMap(({ locks, marks, settings }) => [...locks, ...marks, settings])
    .map((name) => join(root, name));

/** @type {(root: string, project: string) => boolean} */
function lists(root, project) {
  const { workspaces = [] } = textOf(join(root, "package.json")).includes('"workspaces"') ? manifestOf(root) : {};
  const { packages } = settingsOf(root, MANAGERS.pnpm.settings);
  const patterns = packages ?? (Array.isArray(workspaces) ? workspaces : workspaces.packages) ?? [];
  if (!Array.isArray(patterns) || patterns.some((pattern) => typeof pattern !== "string")) {
    throw new Error(`error: the workspace in ${root} must list its packages as strings, such as ["packages/*"]`);
  }
  /** @type {(pattern: string) => boolean} */
  const matches = (pattern) => load("picomatch")(pattern.replace(/^!|\/+$/g, "") || ".")(relative(root, project));
  const matching = patterns.filter(matches);
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith("!"));
}

/** @type {(root: string, manifest: Manifest) => Manager} */
function managerOf(root, { packageManager }) {
  const names = /** @type {Manager[]} */ (Object.keys(MANAGERS));
  /** @type {(files: string[]) => boolean} */
  const has = (files) => files.some((file) => existsSync(join(root, file)));
  return (
    names.find((name) => String(packageManager).startsWith(`${name}@`)) ??
    // A repository may keep the lock file of a manager that it has left, so what is installed counts for more.
    names.find((name) => has(MANAGERS[name].locks) && has(MANAGERS[name].marks)) ??
    names.find((name) => has(MANAGERS[name].locks)) ??
    names.find((name) => has([MANAGERS[name].settings]) && name !== "npm") ??
    "npm"
  );
}
