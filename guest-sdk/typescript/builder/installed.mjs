// Compares the packages that are installed with those that a project declares and locks. It only reads.

import { isBuiltin } from "node:module";
import { join } from "node:path";
import { locatorFor } from "./locate.mjs";
import { overrideOf, satisfiedIn } from "./satisfies.mjs";
import { manifestOf } from "./workspace.mjs";

/**
 * @typedef {import("./workspace.mjs").Workspace} Workspace
 * @typedef {{ problems: string[], absent: string[], owners: string[] }} Survey
 *   `absent` lists the packages that are declared and not installed, but that a build may well not need.
 *   `owners` lists the folders of the project and of the packages that are linked into it.
 */

/** @type {import("./workspace.mjs").DependencyKind[]} A later kind's version overrides an earlier kind's. */
export const KINDS = ["peerDependencies", "devDependencies", "dependencies", "optionalDependencies"];

/** @type {(project: string, workspace: Workspace) => Survey} */
export function survey(project, workspace) {
  /** @type {Survey} */
  const result = { problems: [], absent: [], owners: [] };
  const [find, isLocked, satisfies] = [locatorFor(workspace), lockedBy(workspace), satisfiedIn(workspace)];
  if (!find) return { ...result, owners: [project] };
  const folders = new Map([[project, { isOwn: true }]]);
  let installed = 0;
  for (const [folder, { isOwn }] of folders) {
    if (isOwn) result.owners.push(folder);
    for (const { name, spec, isRequired } of declaredIn(folder, isOwn, folder === project)) {
      const found = find(name, folder);
      const override = overrideOf(name, workspace);
      if (!found) {
        // To pnpm, the override `-` means leaving the package out.
        if (isRequired && override !== "-") result.problems.push(missing(name));
        else if (isOwn) result.absent.push(name);
        continue;
      }
      installed++;
      if (found.folder && !folders.has(found.folder)) folders.set(found.folder, { isOwn: found.isLinked });
      // Which versions a package from a registry gets is its manager's business, unless the project overrides them.
      const fits = override
        ? satisfies(name, override, workspace.root, found)
        : !isOwn || satisfies(name, spec, folder, found);
      const has = `${name} is installed at ${found.version}`;
      if (!fits) {
        const place = found.folder ? ` in ${found.folder}` : "";
        result.problems.push(`${has}${place}, which is not what "${override ?? spec}" in package.json asks for`);
      } else if (!found.isLinked && !isLocked(name, found.version)) {
        result.problems.push(`${has}, which is not the lock file's version`);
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
