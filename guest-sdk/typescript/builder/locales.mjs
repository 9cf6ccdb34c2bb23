// Chooses the locale data that goes into a component. js-runtime/intl-data/generate.mjs describes the prebuilt file.

import { readFileSync } from "node:fs";
import { brotliDecompressSync, deflateRawSync } from "node:zlib";

/** @typedef {{from: number, to: number, isDefault: boolean, locales: string[]}} Language */

/** A run inflates each block that it reads from, so a block is small. */
const BLOCK_BYTES = 4096;

/** The rows of the long lists of names: currencies, languages, scripts, regions, units, cities and zones. */
const NAMES = /^\S+ [clstuxZ]\//;

/**
 * Returns the files to hand to the engine. A locale brings its whole language, with every region and script.
 * @param {string[]} extra The manifest's `locales`
 * @returns {Record<string, Uint8Array>}
 */
export function localeFiles(extra) {
  const file = readFileSync(new URL("../prebuilt/locales.bin", import.meta.url));
  const start = file.indexOf("\n") + 1;
  /** @type {Map<string, Language>} */
  const index = new Map(Object.entries(JSON.parse(file.toString("utf8", 0, start))));
  const wanted = extra.map((locale) => languageOf(locale, index));
  const blocks = [...index]
    .filter(([language, { isDefault }]) => isDefault || wanted.includes(language))
    .map(([, { from, to, isDefault }]) => {
      const stored = file.subarray(start + from, start + to);
      return isDefault ? stored : toBlocks(brotliDecompressSync(stored));
    });
  return { locales: Buffer.concat(blocks) };
}

/**
 * Returns the language of a locale, or throws if there is no such locale.
 * @param {string} locale
 * @param {Map<string, Language>} index
 */
function languageOf(locale, index) {
  const [language = ""] = locale.toLowerCase().split(/[-_]/);
  const locales = index.get(language)?.locales ?? [];
  if (locales.some((known) => known.toLowerCase() === locale.toLowerCase())) return language;
  const choices =
    locales.length > 0
      ? `The locales of that language are ${locales.join(", ")}`
      : `The languages are ${[...index.keys()].slice(1).join(", ")}`;
  throw new Error(`\`locales\` in handler.toml has ${JSON.stringify(locale)}, for which there is no data. ${choices}.`);
}

/**
 * Cuts sorted rows into the blocks that js-runtime/intl/src/table.rs reads. Only the lists of names are compressed:
 * they are most of the bytes, and few runs read them.
 * @param {Buffer} rows
 */
export function toBlocks(rows) {
  const pieces = [];
  for (let from = 0; from < rows.length; ) {
    const block = rows.subarray(from, rows.indexOf("\n", from + BLOCK_BYTES) + 1 || rows.length);
    const lines = block.toString().split("\n");
    const mostlyNames = lines.filter((line) => NAMES.test(line)).length > lines.length * 0.9;
    const deflated = deflateRawSync(block, { level: mostlyNames ? 9 : 0 });
    const length = Buffer.alloc(4);
    length.writeUInt32LE(deflated.length);
    pieces.push(block.subarray(0, block.indexOf("\t") + 1), length, deflated);
    from += block.length;
  }
  return Buffer.concat(pieces);
}
