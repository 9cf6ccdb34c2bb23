// Runs the project's own package manager, but only if what is installed is not what the project declares.

import { existsSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { missing, survey } from "./installed.mjs";
import { load, recordsAt, textOf, workspaceOf } from "./workspace.mjs";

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
    const workspace = workspaceOf(project);
    const found = survey(project, workspace);
    for (const path of [...recordsAt(workspace.root), ...found.inputs]) inputs.add(path);
    const needed = found.absent.filter((name) => wanted.some((path) => `${path}/`.startsWith(`${name}/`)));
    return { workspace, problems: [...found.problems, ...needed.map(missing)], declarations: found.inputs };
  };
  const before = look();
  if (before.problems.length === 0) return false;

  // A manager may leave a difference in place, such as an optional package for another system. It is asked only once.
  const stamp = join(dirname(out), "installed");
  /** @type {(state: typeof before) => string} */
  const digest = ({ workspace, problems, declarations }) =>
    load("node:crypto")
      .createHash("sha256")
      .update(JSON.stringify([workspace, problems, declarations.map(textOf)]))
      .digest("hex");
  if (textOf(stamp) === digest(before)) return false;
  // Release 1 ran npm in the project's folder, whatever its manager. That worked unless npm could not read a version.
  const npmCanRead = !/"(workspace|catalog|link|portal|patch):/.test(textOf(join(project, "package.json")));
  run(before.workspace, String(before.problems[0]), edition === 1 && npmCanRead ? project : undefined);
  writeFileSync(stamp, digest(look()));
  return true;
}

/**
 * If the workspace's manager cannot be run, npm is run in `fallback` instead, if that is given.
 * @type {(workspace: Workspace, problem: string, fallback?: string) => void}
 */
function run(workspace, problem, fallback) {
  const { root, manager } = workspace;
  const { command, obstacle } = commandFor(workspace);
  if (obstacle && fallback) {
    console.error(`warning: this project uses ${manager}, but ${obstacle}. npm may choose other versions.`);
    run({ ...workspace, root: fallback, manager: "npm" }, problem);
    return;
  }
  if (obstacle) throw new Error(`error: ${problem}, and ${obstacle}. Run \`${command}\` in ${root}, and build again.`);
  console.error(`Running \`${command}\` in ${root}, because ${problem}`);
  if (spawn(command, root, "inherit").status !== 0) {
    throw new Error(`error: ${manager} could not install the dependencies in package.json; the cause is above`);
  }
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
