// Runs the project's own package manager, but only if what is installed is not what the project declares.

import { createHash } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { KINDS, missing, survey } from "./installed.mjs";
import { load, manifestOf, marksOf, recordsAt, textOf, workspaceOf } from "./workspace.mjs";

/** @typedef {import("./workspace.mjs").Workspace} Workspace */

// A package's install script could only make native code, which a component cannot hold.
const COMMANDS = {
  npm: "npm install --ignore-scripts --no-audit --no-fund --no-update-notifier",
  pnpm: "pnpm install --ignore-scripts",
  bun: "bun install --ignore-scripts",
  yarn: "yarn install --mode=skip-build",
  classicYarn: "yarn install --ignore-scripts --non-interactive",
};

/**
 * Adds to `inputs` the files that decide what is installed. `wanted` lists import paths that the bundler could not
 * find, which makes a development dependency of that name necessary. Returns whether it ran a package manager.
 * @param {{ project: string, out: string, edition: number }} settings
 * @param {Set<string>} inputs
 * @param {string[]} wanted
 * @returns {boolean}
 */
export function install({ project, out, edition }, inputs, wanted = []) {
  const look = () => {
    const workspace = workspaceOf(project, edition);
    const { problems, absent, owners } = survey(project, workspace);
    for (const path of recordsAt(workspace.root)) inputs.add(path);
    for (const owner of owners) inputs.add(join(owner, "package.json"));
    const needed = absent.filter((name) => wanted.some((path) => `${path}/`.startsWith(`${name}/`)));
    return { workspace, problems: [...problems, ...needed.map(missing)], ...digestsOf(workspace, owners) };
  };
  const stamp = join(dirname(out), "installed");
  const [asked, installed, ...left] = textOf(stamp).split("\n");
  let state = look();
  // A manager may leave a difference in place, such as an optional package for another system. It is asked only once.
  const isSettled = state.asked === asked && state.installed === installed;
  const problem = state.problems.find((problem) => !isSettled || !left.includes(problem));
  // Some changes, such as to a commit or a nested override, do not show in what is installed.
  const isBehind = state.asked !== asked && state.installed === installed;
  let hasRun = false;
  if (problem || isBehind) {
    // Release 1 ran npm in the project's folder, whatever its manager. That worked unless npm could not read a version.
    const npmCanRead = !/"(workspace|catalog|link|portal|patch):/.test(textOf(join(project, "package.json")));
    hasRun = run(state.workspace, problem, edition === 1 && npmCanRead ? project : undefined);
    state = look();
    for (const problem of state.problems) console.error(`warning: even after the install, ${problem}`);
  }
  writeFileSync(stamp, [state.asked, state.installed, ...(hasRun ? state.problems : left)].join("\n"));
  return hasRun;
}

/**
 * `asked` changes with what is declared or locked, and `installed` with each install that changes something.
 * @type {(workspace: Workspace, owners: string[]) => { asked: string, installed: string }}
 */
function digestsOf({ root, manager, manifest, settings, lock }, owners) {
  /** @type {(value: unknown) => string} */
  const digest = (value) => createHash("sha256").update(JSON.stringify(value)).digest("hex");
  const declared = owners.map(manifestOf).flatMap((own) => KINDS.map((kind) => Object.entries(own[kind] ?? {})));
  const { overrides, resolutions, pnpm } = manifest;
  const asked = [
    declared.flat(),
    overrides,
    resolutions,
    pnpm,
    settings.overrides,
    settings.catalog,
    settings.catalogs,
  ];
  return { asked: digest([asked, lock]), installed: digest(marksOf(root, manager).map(textOf)) };
}

/**
 * Returns whether it ran anything. If the workspace's manager cannot be run, npm is run in `fallback`, if that is given.
 * Without a `problem`, nothing is known to be wrong, so the build goes on even if no manager can be run.
 * @type {(workspace: Workspace, problem: string | undefined, fallback?: string) => boolean}
 */
function run(workspace, problem, fallback) {
  const { root, manager } = workspace;
  const { command, obstacle } = commandFor(workspace);
  const reason = problem ?? "the dependencies or the lock file have changed";
  if (obstacle && !problem) {
    console.error(`warning: ${reason}, and ${obstacle}. Run \`${command}\` in ${root}.`);
    return false;
  }
  if (obstacle && fallback) {
    console.error(`warning: this project uses ${manager}, but ${obstacle}. npm may choose other versions.`);
    return run({ ...workspace, root: fallback, manager: "npm" }, problem);
  }
  if (obstacle) throw new Error(`error: ${reason}, and ${obstacle}. Run \`${command}\` in ${root}, and build again.`);
  console.error(`Running \`${command}\` in ${root}, because ${reason}`);
  if (spawn(command, root, "inherit").status !== 0) {
    throw new Error(`error: ${manager} could not install the dependencies in package.json; the cause is above`);
  }
  return true;
}

/** @type {(workspace: Workspace) => { command: string, obstacle: string | undefined }} */
function commandFor({ root, manager, manifest, lock }) {
  const { error, stdout } = manager === "npm" ? { stdout: "" } : spawn(`${manager} --version`, root, "pipe");
  const absent = error && `${manager} is not on the PATH`;
  if (manager !== "yarn") return { command: COMMANDS[manager], obstacle: absent };
  // The two generations of Yarn take different flags, and each would rewrite the other's lock file.
  const found = stdout?.trim() ?? "";
  const pinned = /^yarn@(\d+)/.exec(String(manifest.packageManager))?.[1];
  let isClassic = found.startsWith("1.") && !existsSync(join(root, ".yarnrc.yml"));
  if (pinned || lock) isClassic = pinned ? pinned === "1" : !lock.includes("__metadata:");
  const wrong = `it needs Yarn ${isClassic ? "1" : "2 or later"}, which is not the \`yarn\` on the PATH`;
  const fits = /^\d/.test(found) && found.startsWith("1.") === isClassic;
  return { command: COMMANDS[isClassic ? "classicYarn" : "yarn"], obstacle: absent ?? (fits ? undefined : wrong) };
}

/** @type {(command: string, cwd: string, stdio: "inherit" | "pipe") => { status: number | null, error?: Error, stdout: string | null }} */
function spawn(command, cwd, stdio) {
  const [program, ...words] = command.split(" ");
  return load("node:child_process").spawnSync(program, words, { cwd, stdio, encoding: "utf8" });
}
