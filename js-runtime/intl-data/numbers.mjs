// The rows for numbers, currencies, units and plurals.

import { forms, languageOf, main, parentOf, supplemental } from "./cldr.mjs";

/** The units that ECMA-402 allows. */
const UNITS =
  `acre bit byte celsius centimeter day degree fahrenheit fluid-ounce foot gallon gigabit gigabyte gram hectare
  hour inch kilobit kilobyte kilogram kilometer liter megabit megabyte meter microsecond mile mile-scandinavian milliliter
  millimeter millisecond minute month nanosecond ounce percent petabyte pound second stone terabit terabyte week yard
  year`.split(/\s+/);

const plurals = {
  cardinal: supplemental("plurals")["plurals-type-cardinal"],
  ordinal: supplemental("ordinals")["plurals-type-ordinal"],
};
const ranges = supplemental("pluralRanges").plurals;

/**
 * Turns a plural rule into alternatives, each a list of `[operand, modulus, whether it is in the ranges, ranges]`.
 * @param {string} rule
 */
function parseRule(rule) {
  const relation = (/** @type {string} */ text) => {
    const [, operand, modulus, sign, list] = /(\w)(?: % (\d+))? (!?=) (\S+)/.exec(text) ?? [];
    const bounds = list.split(",").map((range) => range.split("..").map(Number));
    return [operand, Number(modulus ?? 0), sign === "=", bounds.map(([low, high]) => [low, high ?? low])];
  };
  const alternatives = rule.split("@")[0].split(" or ");
  return alternatives.map((alternative) => alternative.split(" and ").map(relation));
}

/**
 * @param {import("./cldr.mjs").Rows} rows
 * @param {string} locale
 */
function addPlurals(rows, locale) {
  for (const [type, all] of Object.entries(plurals)) {
    const rules = all[locale] ?? all[languageOf(locale)];
    if (!rules) continue;
    // Rules can overlap, and ICU tries them in the order of their names.
    const keys = Object.keys(rules).filter((key) => !key.endsWith("other"));
    rows.set(
      type,
      keys.sort().map((key) => [key.split("-")[2], parseRule(rules[key])]),
    );
  }
  const results = Object.entries(ranges[languageOf(locale)] ?? {}).filter(([, result]) => result !== "other");
  const shorten = (/** @type {string} */ key) => key.replace(/.*start-(\w+)-end/, "$1");
  rows.set("ranges", Object.fromEntries(results.map(([key, result]) => [shorten(key), result])));
}

/**
 * The compact patterns for a thousand, ten thousand, and so on.
 * @param {Record<string, string>} patterns
 */
function compact(patterns = {}) {
  const list = [];
  for (let size = "1000"; `${size}-count-other` in patterns; size += "0") list.push(forms(patterns, size));
  return list;
}

/**
 * A currency's own pattern and separators. ICU fills in those that it lacks from the locale that first gives it any.
 * @param {string} locale
 * @param {string} code
 * @returns {Record<string, string>}
 */
function specialFormat(locale, code) {
  const given = (/** @type {string} */ owner) => {
    const { pattern, decimal, group } = main("numbers", owner, "currencies")?.numbers.currencies[code] ?? {};
    return JSON.stringify({ pattern, decimal, group });
  };
  if (given(locale) === given(parentOf(locale))) return specialFormat(parentOf(locale), code);
  const { numbers } = main("numbers", locale, "numbers");
  const { decimal, group } = numbers["symbols-numberSystem-latn"];
  return {
    pattern: numbers["currencyFormats-numberSystem-latn"].standard,
    decimal,
    group,
    ...JSON.parse(given(locale)),
  };
}

/**
 * @param {import("./cldr.mjs").Rows} rows
 * @param {string} locale
 */
export function addNumbers(rows, locale) {
  const { numbers } = main("numbers", locale, "numbers");
  const latin = numbers["currencyFormats-numberSystem-latn"];
  // For Burmese, ICU has the root's pattern.
  const currencyName = (locale !== "my" && forms(latin, "unitPattern")) || "{0} {1}";
  rows.set("nu", numbers.defaultNumberingSystem);
  for (const key of Object.keys(numbers).filter((key) => key.startsWith("symbols-"))) {
    const system = key.split("-")[2];
    const [decimal, percent, currency] = ["decimal", "percent", "currency"].map(
      (style) => numbers[`${style}Formats-numberSystem-${system}`],
    );
    const { list, approximatelySign, superscriptingExponent, perMille, timeSeparator, ...symbols } = numbers[key];
    rows.set(`nu/${system}`, {
      ...symbols,
      minimumGrouping: Number(numbers.minimumGroupingDigits),
      patterns: {
        decimal: decimal.standard,
        percent: percent.standard,
        standard: currency.standard,
        accounting: currency.accounting,
      },
      currencyName,
    });
    rows.set(`nu/${system}/short`, compact(decimal.short.decimalFormat));
    rows.set(`nu/${system}/long`, compact(decimal.long.decimalFormat));
    rows.set(`nu/${system}/currency`, compact((currency.short ?? latin.short)?.standard));
  }

  for (const [code, currency] of Object.entries(main("numbers", locale, "currencies").numbers.currencies)) {
    const { symbol = code, "symbol-alt-narrow": narrow = symbol, displayName, pattern, decimal, group } = currency;
    if (symbol !== code) rows.set(`cs/${code}`, symbol);
    if (narrow !== symbol) rows.set(`cn/${code}`, narrow);
    if (pattern || decimal || group) rows.set(`cf/${code}`, specialFormat(locale, code));
    const counted = forms({ "displayName-count-other": displayName, ...currency }, "displayName");
    if (displayName) rows.set(`c/${code}`, counted === displayName ? [displayName] : [displayName, counted]);
  }

  const { units } = main("units", locale, "units");
  const widths = ["long", "short", "narrow"].map((width) => units[width]);
  rows.set(
    "u/per",
    widths.map((width) => width.per.compoundUnitPattern),
  );
  for (const key of Object.keys(units.short)) {
    const unit = key.slice(key.indexOf("-") + 1);
    if (!unit.split("-per-").every((part) => UNITS.includes(part))) continue;
    rows.set(
      `u/${unit}`,
      widths.map((width) => forms(width[key], "unitPattern")),
    );
    const per = widths.map((width) => width[key].perUnitPattern);
    if (per.some(Boolean)) rows.set(`u/per/${unit}`, per);
  }
  addPlurals(rows, locale);
}

/** @param {import("./cldr.mjs").Rows} rows */
export function addCommonNumbers(rows) {
  const systems = Object.entries(supplemental("numberingSystems").numberingSystems).filter(
    ([, { _digits }]) => _digits,
  );
  for (const [name, { _digits }] of systems) rows.set(`digits/${name}`, _digits);
  for (const [code, { _digits }] of Object.entries(supplemental("currencyData").currencyData.fractions)) {
    if (_digits !== "2") rows.set(`fraction/${code}`, Number(_digits));
  }
  for (const [region, currencies] of Object.entries(supplemental("currencyData").currencyData.region)) {
    const [code] = currencies.flatMap(Object.entries).find(([, { _to, _tender }]) => !_to && !_tender) ?? [];
    if (code) rows.set(`currency/${region}`, code);
  }
  rows.set(
    "values/numberingSystem",
    systems.map(([name]) => name),
  );
  rows.set("values/currency", Object.keys(main("numbers", "en", "currencies").numbers.currencies));
  rows.set("values/unit", UNITS);
}
