// The rows for lists, and for the names of languages, scripts and regions.

import { main } from "./cldr.mjs";

/**
 * @param {import("./cldr.mjs").Rows} rows
 * @param {string} locale
 */
export function addWords(rows, locale) {
  const { listPatterns } = main("misc", locale, "listPatterns");
  for (const [type, name] of Object.entries({ conjunction: "standard", disjunction: "or", unit: "unit" })) {
    const widths = ["", "-short", "-narrow"].map((suffix) => listPatterns[`listPattern-type-${name}${suffix}`]);
    rows.set(
      `list/${type}`,
      widths.map((patterns) => [patterns[2], patterns.start, patterns.middle, patterns.end]),
    );
  }

  const names = (/** @type {string} */ file) => main("localenames", locale, file)?.localeDisplayNames ?? {};
  const { localePattern, localeSeparator } = names("localeDisplayNames").localeDisplayPattern;
  rows.set("qualifiers", [localePattern, localeSeparator]);
  for (const [key, file] of Object.entries({ l: "languages", s: "scripts", t: "territories" })) {
    for (const [code, name] of Object.entries(names(file)[file] ?? {})) {
      const [id, variant] = code.split(/-(?:alt|menu)-/);
      if (!variant && name !== code) rows.set(`${key}/${id}`, name);
      if (variant === "short") rows.set(`${key}s/${id}`, name);
    }
  }
}
