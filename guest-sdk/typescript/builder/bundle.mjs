// Joins a project, its packages, the platform and the SDK into one script.

import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { anonymize } from "./anonymize.mjs";
import { addSources } from "./inputs.mjs";
import { install } from "./install.mjs";
import { placeFiles } from "./places.mjs";
import { noteOn, resolution } from "./resolve/index.mjs";
import { fromPackage, isOurs, KIT } from "./resolve/kit.mjs";
import { load, textOf } from "./workspace.mjs";

/**
 * @typedef {import("./build.mjs").Settings} Settings
 * @typedef {import("esbuild").Message} Message
 * @typedef {import("./resolve/index.mjs").Import} Import
 * @typedef {Partial<import("esbuild").BuildResult> & { errors: Message[], warnings: Message[] }} Attempt
 */

/** @type {typeof import("esbuild")} An `import` would first scan the whole package for its exports. */
const esbuild = load("esbuild");

const NOT_FOUND = /^(?:Could not resolve|Cannot find base config file) "(.*)"$/;
const REMEDY = "Check the path. If it names a package, list that under `dependencies` in package.json.";

/**
 * Installs what is missing, and returns the script with the files that the engine needs for it. It also lists the
 * build's inputs in `OUT.inputs`, even if it fails, so that `stepwell dev` notices the repair. `notes` may explain a
 * failure of top-level code.
 * @type {(settings: Settings) => Promise<{ code: Uint8Array, files: Record<string, Uint8Array>, notes: string[] }>}
 */
export async function bundle(settings) {
  const { project, out } = settings;
  /** @type {Set<string>} */
  const inputs = new Set();
  try {
    const { outputFiles = [], metafile } = await compile(settings, inputs);
    const [map, code] = outputFiles.map((file) => file.text);
    const read = Object.keys(metafile?.inputs ?? {});
    addSources(
      inputs,
      read.filter(isFile).map((path) => resolve(project, path)),
    );
    /** @type {(source: string) => string | null} */
    const nameOf = (source) => (isFile(source) && !isOurs(resolve(project, source)) ? fromPackage(source) : null);
    const files = placeFiles(String(map), nameOf);
    return {
      code: anonymize(String(code), new Set(read), files.places),
      files,
      notes: read.flatMap((path) => noteOn(path) ?? []),
    };
  } catch (error) {
    for (const earlier of textOf(`${out}.inputs`).split("\n").filter(Boolean)) inputs.add(earlier);
    throw error;
  } finally {
    writeFileSync(`${out}.inputs`, [...inputs].join("\n"));
  }
}

/** esbuild writes a generated module as `NAMESPACE:PATH`. */
const isFile = (/** @type {string} */ source) =>
  !/^(<|(\(disabled\)|node|require|global|module-of|missing|refused):)/.test(source);

/** @type {(settings: Settings, inputs: Set<string>) => Promise<Attempt>} */
async function compile(settings, inputs) {
  const { project, edition } = settings;
  /** @type {(attempt: Attempt) => Import[]} */
  const notFound = ({ errors, warnings }) =>
    [...errors, ...warnings].flatMap(({ text, location }) => {
      const [, path] = NOT_FOUND.exec(text) ?? [];
      return path ? [{ path, importer: resolve(project, location?.file ?? "") }] : [];
    });

  install(settings, inputs);
  let result = await attempt(settings, []);
  const wanted = notFound(result).map(({ path }) => path);
  if (wanted.length > 0 && install(settings, inputs, wanted)) result = await attempt(settings, []);
  const optional = notFound(result).filter(({ importer }) => importer.includes("/node_modules/"));
  if (optional.length > 0) result = await attempt(settings, optional);

  // Without its base, a tsconfig.json may compile the same source to other code. Edition 1 has always allowed that.
  const lostBases = result.warnings.filter(({ text }) => NOT_FOUND.test(text));
  const errors = edition === 1 ? result.errors : [...lostBases, ...result.errors];
  if (edition === 1 && lostBases.length > 0) console.error(await describe(lostBases, "warning"));
  if (errors.length === 0) return result;
  const blamed = errors.flatMap(({ location }) => (location && isFile(location.file) ? [location.file] : []));
  addSources(
    inputs,
    blamed.map((file) => resolve(project, file)),
  );
  throw new Error(await describe(errors, "error"));
}

/** @type {(settings: Settings, optional: Import[]) => Promise<Attempt>} */
function attempt({ project, entry, edition }, optional) {
  const contents = `
    import { load } from ${JSON.stringify(join(KIT, "platform/main.ts"))};
    import { unbundled } from ${JSON.stringify(join(KIT, "builder/resolve/require.mjs"))};
    stepwellSetRequire(unbundled);
    load(() => import(${JSON.stringify(entry)}));`;
  const building = esbuild.build({
    ...resolution(edition, optional),
    stdin: { contents, resolveDir: project },
    absWorkingDir: project,
    // esbuild hands each `require` that it cannot follow to a variable of that name, which only a banner can declare.
    banner: { js: "var require, stepwellSetRequire = (value) => require = value;" },
    bundle: true,
    format: "esm",
    // Two modules' classes may share a name, and esbuild then renames one.
    keepNames: true,
    legalComments: "none",
    logLevel: "silent",
    metafile: true,
    // It drops the comments that name each file's path.
    minifyWhitespace: true,
    outfile: "bundle.js",
    sourcemap: "external",
    sourcesContent: false,
    target: "es2024",
    write: false,
  });
  return building.catch((failure) => (failure.errors ? failure : Promise.reject(failure)));
}

/** @type {(messages: Message[], kind: "error" | "warning") => Promise<string>} */
async function describe(messages, kind) {
  const advised = messages.map((message) => {
    if (!NOT_FOUND.test(message.text)) return message;
    // esbuild advises options of its own, which a project cannot set.
    const notes = message.notes.filter(({ text }) => !/as external|platform|main fields/i.test(text));
    return { ...message, notes: [...notes, { text: REMEDY, location: null }] };
  });
  return (await esbuild.formatMessages(advised, { kind })).join("");
}
