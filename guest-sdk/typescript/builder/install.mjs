// Installs a project's packages.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/**
 * Runs npm only if there are dependencies, and they have changed since the last build.
 * @type {(settings: import("./build.mjs").Settings) => void}
 */
export function install({ project, out }) {
  /** @type {(path: string) => string} */
  const read = (path) => (existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : "");
  const [manifest, stamp] = [join(project, "package.json"), join(dirname(out), "installed")];
  const digest = () =>
    createHash("sha256")
      .update(read(manifest) + read(join(project, "package-lock.json")))
      .digest("hex");
  if (!read(manifest).includes('ependencies"')) return;
  if (existsSync(join(project, "node_modules")) && read(stamp) === digest()) return;
  // A package's install script could only make native code, which a component cannot hold.
  const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"];
  if (spawnSync("npm", ["install", ...flags], { cwd: project, stdio: "inherit" }).status !== 0) {
    throw new Error("npm could not install the dependencies in package.json");
  }
  writeFileSync(stamp, digest());
}
