// Writes guest-sdk/typescript/prebuilt/locales.bin from CLDR. `scripts/build-locales` runs it.
//
// The file is a line of JSON that gives each language's place and locales, and then the languages. A language is sorted
// rows of `LOCALE KEY\tJSON\n`. A locale has only the rows in which it differs from its parent, which its row `^` names.
// The language `*` has what all of them share.
//
// A default language is stored in the blocks that the engine reads, so that a build only copies it. The others are
// compressed with Brotli, which halves them.

import { writeFileSync } from "node:fs";
import { brotliCompressSync, constants } from "node:zlib";
import { toBlocks } from "../../guest-sdk/typescript/builder/locales.mjs";
import { aliasesOf, allLocales, languageOf, languages, parentOf } from "./cldr.mjs";
import { addCommonDates, addDates } from "./dates.mjs";
import { addCommonNumbers, addNumbers } from "./numbers.mjs";
import { addWords } from "./words.mjs";
import { addCommonZones, addZones } from "./zones.mjs";

/** The 20 most used languages, on the web and by speakers, and Swedish, which programs use for its ISO dates. */
const DEFAULTS = "* ar bn de en es fa fr hi id it ja ko nl pl pt ru sv tr ur vi zh".split(" ");

/** @type {Map<string, Map<string, string>>} */
const resolved = new Map([["", new Map()]]);

/**
 * All of a locale's rows, as JSON.
 * @param {string} locale
 */
function rowsOf(locale) {
  let texts = resolved.get(locale);
  if (!texts) {
    const rows = new Map();
    for (const add of [addNumbers, addDates, addZones, addWords]) add(rows, locale);
    texts = new Map([...rows].map(([key, value]) => [key, JSON.stringify(value)]));
    resolved.set(locale, texts);
  }
  return texts;
}

/** @param {string} language */
function linesOf(language) {
  const lines = [...aliasesOf(language)].map(([alias, locale]) => `${alias} ^\t"${locale}"\n`);
  for (const locale of allLocales.filter((locale) => languageOf(locale) === language)) {
    const [own, inherited] = [rowsOf(locale), rowsOf(parentOf(locale))];
    lines.push(`${locale} ^\t"${parentOf(locale)}"\n`);
    for (const key of new Set([...own.keys(), ...inherited.keys()])) {
      if (own.get(key) !== inherited.get(key)) lines.push(`${locale} ${key}\t${own.get(key) ?? null}\n`);
    }
  }
  return lines;
}

function commonLines() {
  const rows = new Map();
  for (const add of [addCommonNumbers, addCommonDates, addCommonZones]) add(rows);
  for (const language of allLocales.map(languageOf)) rows.set(`language/${language}`, languages.includes(language));
  return [...rows].map(([key, value]) => `* ${key}\t${JSON.stringify(value)}\n`);
}

const params = { [constants.BROTLI_PARAM_QUALITY]: 11 };
/** @type {Record<string, import("../../guest-sdk/typescript/builder/locales.mjs").Language>} */
const index = {};
const blocks = [];
let offset = 0;
for (const language of ["*", ...languages].sort()) {
  const rows = (language === "*" ? commonLines() : linesOf(language)).sort().join("");
  const isDefault = DEFAULTS.includes(language);
  const block = isDefault ? toBlocks(Buffer.from(rows)) : brotliCompressSync(rows, { params });
  const locales = rows.match(/^\S+(?= \^\t)/gm) ?? [];
  blocks.push(block);
  index[language] = { from: offset, to: offset + block.length, isDefault, locales };
  offset += block.length;
}
const file = new URL("../../guest-sdk/typescript/prebuilt/locales.bin", import.meta.url);
writeFileSync(file, Buffer.concat([Buffer.from(`${JSON.stringify(index)}\n`), ...blocks]));
