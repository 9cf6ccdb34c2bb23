// Builds a project into a component: node build.mjs PROJECT ENTRY OUT.wasm WIT_FOLDER

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { bundle } from "./bundle.mjs";
import { componentOf } from "./component.mjs";

const [project = "", entry = "", out = "", wit = ""] = process.argv.slice(2);

/**
 * Runs npm only if there are dependencies, and they have changed since the last build.
 * @returns {void}
 */
function install() {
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

try {
  install();
  const { code, inputs } = await bundle(project, entry);
  writeFileSync(`${out}.inputs`, inputs.join("\n"));
  writeFileSync(out, await componentOf(code, wit));
} catch (error) {
  console.error(/** @type {Error} */ (error).message);
  process.exitCode = 1;
}
