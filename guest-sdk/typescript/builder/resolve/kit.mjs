// Tells the builder's own files from a project's.

import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { load } from "../workspace.mjs";

/** The folder that holds the SDK, the platform and the builder. */
export const KIT = dirname(dirname(dirname(fileURLToPath(import.meta.url))));
export const RUNTIME = join(KIT, "builder/resolve/runtime.mjs");

/** The packages that the builder and the platform depend on. */
const PACKAGES = load.resolve("esbuild").replace(/(?<=\/node_modules)\/.*/, "");

/** @type {(path: string) => boolean} */
export const isOurs = (path) => path.startsWith(`${KIT}/`) || path.startsWith(`${PACKAGES}/`);

/**
 * Returns the part of a path from its last `node_modules`, which is the same under every package manager.
 * @type {(path: string) => string}
 */
export const fromPackage = (path) => path.replace(/^.*\/(?=node_modules\/)/, "");
