// Reads Unicode's CLDR packages, and names the locales that the table has.

import { existsSync, readFileSync } from "node:fs";

/** @typedef {Map<string, unknown>} Rows A locale's data, by the keys that `platform/intl` asks for. */

/** @param {string} path */
const locate = (path) => new URL(`node_modules/cldr-${path}.json`, import.meta.url);

/** @param {string} path */
export const read = (path) => JSON.parse(readFileSync(locate(path), "utf8"));

/** @param {string} name */
export const supplemental = (name) => read(`core/supplemental/${name}`).supplemental;

/**
 * One of a locale's files, or nothing if CLDR has no such file.
 * @param {string} area
 * @param {string} locale
 * @param {string} file
 */
export function main(area, locale, file) {
  const path = `${area}-full/main/${locale}/${file}`;
  return existsSync(locate(path)) ? read(path).main[locale] : undefined;
}

/**
 * Collects the texts that `source` has under `prefix`, by plural category. Those that equal `other` are left out.
 * @param {Record<string, string>} source
 * @param {string} prefix
 */
export function forms(source, prefix) {
  const other = source[`${prefix}-count-other`];
  const differing = ["0", "1", "zero", "one", "two", "few", "many"]
    .map((count) => [count, source[`${prefix}-count-${count}`]])
    .filter(([, text]) => text !== undefined && text !== other);
  return differing.length > 0 ? { ...Object.fromEntries(differing), other } : other;
}

/** @param {string} locale */
export const languageOf = (locale) => locale.split("-")[0];

/** @param {string} locale */
export const truncate = (locale) => locale.split("-").slice(0, -1).join("-");

const likely = supplemental("likelySubtags").likelySubtags;

/** @param {string} locale */
export function regionOf(locale) {
  return /-([A-Z]{2}|\d{3})$/.exec(locale)?.[1] ?? (likely[locale] ?? likely[languageOf(locale)]).split("-")[2];
}

/** CLDR has only drafts of these, and ICU leaves them out. */
const DRAFTS = /^(az-Arab|be-tarask|ca-ES-valencia|el-polyton|en-Dsrt|en-Shaw|ha-Arab|mn-Mong|ms-Arab|zh-Latn)/;

/** @type {string[]} */
export const allLocales = read("core/availableLocales").availableLocales.full.filter(
  (/** @type {string} */ locale) => locale !== "und" && !DRAFTS.test(locale),
);

const coverage = read("core/coverageLevels").effectiveCoverageLevels;

/** The packages' data for these languages does not give Node.js's text. */
const UNLIKE_NODE = ["ht", "ps", "wo"];

/** The languages whose data is complete enough for everyday use, and Maltese, to cover the European Union. */
export const languages = allLocales
  .filter((locale) => !locale.includes("-") && !UNLIKE_NODE.includes(locale))
  .filter((language) => ["modern", "moderate"].includes(coverage[language]) || language === "mt");

const parents = supplemental("parentLocales").parentLocales.parentLocale;

/**
 * The locale whose rows this one shares. It is of the same language, or English, which every component has.
 * @param {string} locale
 */
export function parentOf(locale) {
  const parent = parents[locale];
  return parent && [languageOf(locale), "en"].includes(languageOf(parent)) ? parent : truncate(locale);
}

/**
 * A language's locales that have no data of their own, each with the locale that has it: de-DE is de, and zh-TW is zh-Hant.
 * @param {string} language
 */
export function aliasesOf(language) {
  const own = (/** @type {string} */ locale) => languageOf(locale) === language;
  /** @type {Map<string, string>} */
  const aliases = new Map();
  for (const locale of read("core/defaultContent").defaultContent.filter(own)) {
    if (!DRAFTS.test(locale) && !allLocales.includes(locale)) aliases.set(locale, truncate(locale));
  }
  for (const locale of [...allLocales.filter(own), ...aliases.keys()]) {
    const [, script, region] = locale.split("-");
    const short = `${language}-${region}`;
    if (region && !allLocales.includes(short) && (likely[short] ?? likely[language]).includes(script)) {
      aliases.set(short, locale);
    }
  }
  return aliases;
}
