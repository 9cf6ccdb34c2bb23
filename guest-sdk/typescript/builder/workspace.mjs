// Finds the workspace that a project belongs to, and the package manager that it uses.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, relative } from "node:path";

/**
 * @typedef {Record<string, string>} Specs
 * @typedef {"dependencies" | "devDependencies" | "peerDependencies" | "optionalDependencies"} DependencyKind
 * @typedef {Partial<Record<DependencyKind, Specs>> & { name?: string, version?: string, packageManager?: string,
 *   workspaces?: string[] | { packages?: string[] }, overrides?: Specs, resolutions?: Specs,
 *   pnpm?: { overrides?: Specs }, bundleDependencies?: string[] | boolean, bundledDependencies?: string[] }} Manifest
 * @typedef {{ packages?: string[], catalog?: Specs, catalogs?: Record<string, Specs>, overrides?: Specs,
 *   linkWorkspacePackages?: unknown }} Settings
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
 * @type {(project: string, edition: number) => Workspace}
 */
export function workspaceOf(project, edition) {
  const listing = ancestry(project).find((folder) => folder !== project && lists(folder, project)) ?? project;
  const chosen = managerOf(listing, manifestOf(listing));
  // Release 1 knew only npm. So in edition 1 its lock file counts, unless the other manager has installed the packages.
  /** @type {(folder: string) => boolean} */
  const isNpms = (folder) =>
    has(folder, MANAGERS.npm.locks) && (has(folder, MANAGERS.npm.marks) || !has(listing, MANAGERS[chosen].marks));
  const withNpm = edition === 1 && chosen !== "npm" ? [listing, project].find(isNpms) : undefined;
  const root = withNpm ?? listing;
  const manager = withNpm ? "npm" : chosen;
  const lock = MANAGERS[manager].locks.map((name) => textOf(join(root, name))).find(Boolean) ?? "";
  const settings = manager === "pnpm" || manager === "yarn" ? settingsOf(root, MANAGERS[manager].settings) : {};
  return { root, manager, manifest: manifestOf(root), settings, lock };
}

/** @type {(folder: string, files: string[]) => boolean} */
const has = (folder, files) => files.some((file) => existsSync(join(folder, file)));

/** @type {(root: string, manager: Manager) => string[]} */
export const marksOf = (root, manager) => MANAGERS[manager].marks.map((name) => join(root, name));

/**
 * Returns the files that show what is locked and installed at `root`, whether they exist or not.
 * @type {(root: string) => string[]}
 */
export const recordsAt = (root) =>
  Object.values(MANAGERS)
    .flatMap(({ locks, marks, settings }) => [...locks, ...marks, settings])
    .map((name) => join(root, name));

/** @type {(root: string) => string[]} */
function patternsOf(root) {
  const { workspaces = [] } = textOf(join(root, "package.json")).includes('"workspaces"') ? manifestOf(root) : {};
  const { packages } = settingsOf(root, MANAGERS.pnpm.settings);
  const patterns = packages ?? (Array.isArray(workspaces) ? workspaces : workspaces.packages) ?? [];
  if (!Array.isArray(patterns) || patterns.some((pattern) => typeof pattern !== "string")) {
    throw new Error(`error: the workspace in ${root} must list its packages as strings, such as ["packages/*"]`);
  }
  return patterns.map((pattern) => pattern.replace(/\/+$/, "").replace(/^(!?)\.\//, "$1") || ".");
}

/** @type {(root: string, folder: string, patterns?: string[]) => boolean} */
function lists(root, folder, patterns = patternsOf(root)) {
  const matching = patterns.filter((pattern) => load("picomatch")(pattern.replace(/^!/, ""))(relative(root, folder)));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith("!"));
}

/**
 * Returns the version of each of a workspace's packages, by its name.
 * @type {(root: string) => Map<string | undefined, string | undefined>}
 */
export function membersOf(root) {
  const patterns = patternsOf(root);
  /** @type {(folder: string, depth: number) => string[]} */
  const below = (folder, depth) => {
    const entries = depth > 0 && existsSync(folder) ? readdirSync(folder, { withFileTypes: true }) : [];
    const folders = entries.filter((entry) => entry.isDirectory() && !/^(\.|node_modules$)/.test(entry.name));
    return [folder, ...folders.flatMap(({ name }) => below(join(folder, name), depth - 1))];
  };
  const candidates = patterns.flatMap((pattern) => {
    const { base, glob, negated } = load("picomatch").scan(pattern);
    const depth = glob.includes("**") ? Number.POSITIVE_INFINITY : glob.split("/").filter(Boolean).length;
    return negated ? [] : below(join(root, base), depth);
  });
  const members = candidates.filter((folder) => has(folder, ["package.json"]) && lists(root, folder, patterns));
  return new Map(members.map(manifestOf).map(({ name, version }) => [name, version]));
}

/** @type {(root: string, manifest: Manifest) => Manager} */
function managerOf(root, { packageManager }) {
  const names = /** @type {Manager[]} */ (Object.keys(MANAGERS));
  return (
    names.find((name) => String(packageManager).startsWith(`${name}@`)) ??
    // A repository may keep the lock file of a manager that it has left, so what is installed counts for more.
    names.find((name) => has(root, MANAGERS[name].locks) && has(root, MANAGERS[name].marks)) ??
    names.find((name) => has(root, MANAGERS[name].locks)) ??
    names.find((name) => has(root, [MANAGERS[name].settings]) && name !== "npm") ??
    "npm"
  );
}
