// Builds a project into a component: node build.mjs SETTINGS_JSON

import { writeFileSync } from "node:fs";
import { bundle } from "./bundle.mjs";
import { localeFiles } from "./locales.mjs";
import { Engine, Refused } from "./snapshot.mjs";

/**
 * @typedef {object} Settings
 * @property {string} project The project's folder
 * @property {string} entry
 * @property {string} out Where the component goes
 * @property {number} edition
 * @property {string[]} configKeys
 * @property {string[]} locales
 */

/** @type {Settings} */
const settings = JSON.parse(process.argv[2] ?? "");

try {
  // esbuild works in a process of its own, and meanwhile this one starts the engine.
  const [{ code, files }, engine] = await Promise.all([bundle(settings), startEngine()]);
  engine.addFiles(files);
  writeFileSync(settings.out, engine.load(code));
} catch (error) {
  // A trap is a fault of the engine, which only its stack explains.
  if (error instanceof WebAssembly.RuntimeError) throw error;
  if (!(error instanceof Refused)) console.error(/** @type {Error} */ (error).message);
  process.exitCode = 1;
}

/** @type {() => Promise<Engine>} */
async function startEngine() {
  const { edition, configKeys, locales } = settings;
  const engine = await Engine.start();
  engine.addFiles({ settings: Buffer.from(JSON.stringify({ edition, configKeys })), ...(await localeFiles(locales)) });
  return engine;
}
