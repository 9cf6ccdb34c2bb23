// Builds a project into a component: node build.mjs SETTINGS_JSON, which may be cut into several arguments

import { writeFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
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
 * @property {string | null} nodeEnv
 * @property {string[]} locales
 */

/** @type {Settings} */
const settings = JSON.parse(process.argv.slice(2).join(""));

/** @type {string[]} */
let notes = [];
try {
  // esbuild works in a process of its own, and meanwhile this one starts the engine.
  const [bundled, engine] = await Promise.all([bundle(settings), startEngine()]);
  notes = bundled.notes;
  engine.addFiles(bundled.files);
  writeFileSync(settings.out, engine.load(bundled.code));
} catch (error) {
  // A trap is a fault of the engine, which only its stack explains.
  if (error instanceof WebAssembly.RuntimeError) throw error;
  if (!(error instanceof Refused)) console.error(/** @type {Error} */ (error).message);
  for (const note of notes) console.error(note);
  process.exitCode = 1;
}

/** @type {() => Promise<Engine>} */
async function startEngine() {
  const { edition, configKeys, nodeEnv, locales } = settings;
  // This lets `bundle` hand its work to esbuild first.
  await setImmediate();
  const engine = new Engine();
  engine.addFiles({
    settings: Buffer.from(JSON.stringify({ edition, configKeys, nodeEnv })),
    ...(await localeFiles(locales)),
  });
  return engine;
}
