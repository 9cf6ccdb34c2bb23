// Compares the packages that are installed with those that a project declares and locks. It only reads.

import { existsSync, realpathSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import { ancestry, load, manifestOf } from "./workspace.mjs";

/**
 * @typedef {import("./workspace.mjs").Workspace} Workspace
 * @typedef {{ folder?: string, version: string | undefined, isLinked: boolean }} Found
 * @typedef {{ problems: string[], absent: string[], inputs: string[] }} Survey
 *   `absent` lists the packages that are declared and not installed, but that a build may well not need.
 */

/** @type {import("./workspace.mjs").DependencyKind[]} A later kind's version overrides an earlier kind's. */
const KINDS = ["peerDependencies", "devDependencies", "dependencies", "optionalDependencies"];

/** @type {(project: string, workspace: Workspace) => Survey} */
export function survey(project, workspace) {
  /** @type {Survey} */
  const result = { problems: [], absent: [], inputs: [] };
  const isLocked = lockedBy(workspace);
  const find = existsSync(join(workspace.root, ".pnp.cjs")) ? inPlugAndPlay(workspace.root) : inNodeModules;
  // A package's own dependencies are its manager's business, so those are only compared with the lock file.
  const folders = new Map([[project, { isOwn: true }]]);
  let installed = 0;
  for (const [folder, { isOwn }] of folders) {
    if (isOwn) result.inputs.push(join(folder, "package.json"));
    for (const { name, spec, isRequired } of declaredIn(folder, isOwn, folder === project)) {
      const found = find(name, folder);
      if (isOwn && !found) (isRequired ? result.problems : result.absent).push(isRequired ? missing(name) : name);
      if (!found) continue;
      installed++;
      if (found.folder && !folders.has(found.folder) && (found.isLinked || workspace.lock)) {
        folders.set(found.folder, { isOwn: found.isLinked });
      }
      if (isOwn && !satisfies(name, spec, found, workspace)) {
        result.problems.push(`${name} is installed at ${found.version}, and package.json asks for ${spec}`);
      } else if (!found.isLinked && !isLocked(name, found.version)) {
        result.problems.push(`${name} is installed at ${found.version}, which is not the lock file's version`);
      }
    }
  }
  // Leaving some packages out is a choice, as with `--omit=dev`. A project with none at all is a fresh checkout.
  if (installed === 0) result.problems.push(...result.absent.map(missing));
  return result;
}

/** @type {(name: string) => string} */
export const missing = (name) => `${name} is not installed`;

/** @type {(folder: string, isOwn: boolean, isProject: boolean) => { name: string, spec: string, isRequired: boolean }[]} */
function declaredIn(folder, isOwn, isProject) {
  const manifest = manifestOf(folder);
  const declared = KINDS.filter((kind) => isProject || !/^(dev|peer)/.test(kind)).flatMap((kind) => {
    const specs = manifest[kind] ?? {};
    const isValid = typeof specs === "object" && Object.values(specs).every((spec) => typeof spec === "string");
    if (isOwn && (!isValid || (Array.isArray(specs) && specs.length > 0))) {
      const example = '{"zod": "^4.0.0"}';
      throw new Error(`error: \`${kind}\` in ${join(folder, "package.json")} must have a form like ${example}`);
    }
    // The bundler would not miss a port of a built-in module: it would take the platform's module in its place.
    return Object.entries(specs).map(([name, spec]) => ({
      name,
      spec,
      isRequired: kind === "dependencies" || (kind === "devDependencies" && isBuiltin(name)),
    }));
  });
  const byName = new Map(declared.map((dependency) => [dependency.name, dependency]));
  // The builder has the SDK, so a project lists it only for its types.
  byName.delete("@stepwell/sdk");
  // A package may carry some of its dependencies inside it, which only npm's lock file lists.
  const carried = !isOwn && (manifest.bundleDependencies ?? manifest.bundledDependencies);
  if (carried === true) return [];
  for (const name of carried || []) byName.delete(name);
  return [...byName.values()];
}

/** @type {(name: string, from: string) => Found | undefined} */
function inNodeModules(name, from) {
  const link = ancestry(from)
    .map((folder) => join(folder, "node_modules", name))
    .find((folder) => existsSync(folder));
  if (!link) return undefined;
  const folder = realpathSync.native(link);
  const isLinked = !folder.includes("/node_modules/");
  // An interrupted install can leave an empty folder.
  if (!isLinked && !existsSync(join(folder, "package.json"))) return undefined;
  return { folder, version: manifestOf(folder).version, isLinked };
}

/**
 * Yarn's Plug'n'Play keeps packages in archives, and a table of them in `.pnp.cjs`.
 * @type {(root: string) => typeof inNodeModules}
 */
function inPlugAndPlay(root) {
  const table = load(join(root, ".pnp.cjs"));
  return (name, from) => {
    const owner = table.findPackageLocator(`${from}/`);
    const target = owner && table.getPackageInformation(owner).packageDependencies.get(name);
    if (!target) return undefined;
    const [realName, reference] = Array.isArray(target) ? target : [name, target];
    const { linkType, packageLocation } = table.getPackageInformation({ name: realName, reference });
    const folder = table.resolveVirtual(packageLocation) ?? packageLocation;
    if (!existsSync(folder.replace(/(?<=\.zip)\/.*/, ""))) return undefined;
    if (linkType === "SOFT") {
      return { folder: realpathSync.native(folder), version: manifestOf(folder).version, isLinked: true };
    }
    return { version: /(?:npm:|#version=|&version=)([^#&:]+)/.exec(reference)?.[1], isLinked: false };
  };
}

/** @type {(name: string, spec: string, found: Found, workspace: Workspace) => boolean} */
function satisfies(name, spec, { version, isLinked }, { manifest, settings, lock }) {
  if (spec === version || spec.startsWith("workspace:")) return true;
  const catalog = /^catalog:(.*)/.exec(spec)?.[1];
  const catalogs = { default: settings.catalog, ...settings.catalogs };
  const listed =
    catalog === undefined ? spec : /** @type {typeof settings.catalogs} */ (catalogs)?.[catalog || "default"]?.[name];
  const range = String(listed ?? spec).replace(/^npm:(@?[^@]+@)?/, "");
  // A version does not show which tag, commit or folder it came from, but a lock file records what was asked for.
  if (load("semver/ranges/valid")(range) === null) return isLinked || !lock || lock.includes(spec);
  if ((isLinked && range === "*") || load("semver/functions/satisfies")(version, range)) return true;
  const overrides = [manifest.overrides, manifest.resolutions, manifest.pnpm?.overrides, settings.overrides];
  const overridden = overrides.flatMap((specs) => Object.entries(specs ?? {}));
  return overridden.some(
    ([key, to]) => key.replace(/^\*\*\//, "") === name && load("semver/functions/satisfies")(version, to),
  );
}

/**
 * Returns a test of whether the lock file has a package at a version, or does not list that package at all.
 * @type {(workspace: Workspace) => (name: string, version: string | undefined) => boolean}
 */
function lockedBy({ manager, lock }) {
  // Parsing a large workspace's lock file as YAML would take longer than the rest of the build.
  const entry = {
    npm: /node_modules\/((?:@[^/"]+\/)?[^/"]+)":\s*\{[^{}]*?"version":\s*"([^"]+)"/g,
    pnpm: /^ {2}'?\/?(@?[^@\s']+)@(\d[^\s:'(]*)/gm,
    yarn: /^"?(@?[^@\s"]+)@.*:\r?\n {2}version:? "?([^\s"]+)/gm,
    bun: /\["(@?[^@"]+)@(\d[^"]*)"/g,
  }[manager];
  const known = new Set([...lock.matchAll(entry)].flatMap(([, name, version]) => [name, `${name}@${version}`]));
  return (name, version) => version === undefined || !known.has(name) || known.has(`${name}@${version}`);
}
