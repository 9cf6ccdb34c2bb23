// Numbers, currencies, units and plurals. Node.js is the oracle, so the cases keep to text that CLDR seldom changes.

import { thrown } from "./support/thrown.mjs";

const LOCALES = ["en-US", "en-IN", "de-DE", "fr-FR", "es-ES", "pt-BR", "ja-JP", "ru-RU", "ar-EG"];
const format = (options, values, locale = "en-US") => values.map(new Intl.NumberFormat(locale, options).format);
const everywhere = (options, values) => LOCALES.map((locale) => format(options, values, locale));

export const expected = { "compact money": ["$15", "$1K", "$1.25M"] };

export const cases = {
  "compact money": () =>
    format({ style: "currency", currency: "USD", notation: "compact", maximumFractionDigits: 2 }, [15, 1000, 1.25e6]),
  "an object whose text is a decimal": () => format({}, [{ toString: () => "12345678901234567890.12" }]),
  decimals: () => everywhere({}, [0, -0, 1234, -1234567.8915, 0.0005, 1e21, Number.NaN, -Infinity]),
  percentages: () => everywhere({ style: "percent", maximumFractionDigits: 1 }, [0.12345, -12.5]),
  currencies: () =>
    ["USD", "EUR", "JPY", "INR", "KWD"].map((currency) => everywhere({ style: "currency", currency }, [-1234567.505])),
  "currency displays": () =>
    ["code", "name", "narrowSymbol"].map((currencyDisplay) =>
      format({ style: "currency", currency: "cad", currencyDisplay, maximumFractionDigits: 0 }, [1, -2]),
    ),
  "signs, plain and accounting": () =>
    ["auto", "never", "always", "exceptZero", "negative"].map((signDisplay) =>
      ["standard", "accounting"].map((currencySign) =>
        format({ style: "currency", currency: "USD", currencySign, signDisplay }, [5, -5, 0, -0.001]),
      ),
    ),
  "compact numbers": () =>
    ["short", "long"].map((compactDisplay) =>
      ["en-US", "de-DE", "fr-FR", "ja-JP"].map((locale) =>
        format({ notation: "compact", compactDisplay }, [999, 1000, 1550, 999_999, 2e6, -1.5e9], locale),
      ),
    ),
  exponents: () => ["scientific", "engineering"].map((notation) => format({ notation }, [0, 12345, 0.00099999, -1])),
  units: () =>
    ["kilometer", "megabyte", "kilometer-per-hour", "byte-per-second", "liter-per-byte", "percent"].map((unit) =>
      ["long", "short", "narrow"].map((unitDisplay) => format({ style: "unit", unit, unitDisplay }, [1, 2.5])),
    ),
  "rounding modes": () =>
    "ceil floor expand trunc halfCeil halfFloor halfExpand halfTrunc halfEven"
      .split(" ")
      .map((roundingMode) => format({ roundingMode, maximumFractionDigits: 1 }, [0.25, 0.35, -0.25, 9.99, -0.001])),
  "digit options": () =>
    [
      { minimumFractionDigits: 2, maximumFractionDigits: 2, roundingIncrement: 5 },
      { minimumFractionDigits: 2, trailingZeroDisplay: "stripIfInteger" },
      { minimumSignificantDigits: 3, maximumSignificantDigits: 4 },
      { maximumSignificantDigits: 2, maximumFractionDigits: 1, roundingPriority: "morePrecision" },
      { maximumSignificantDigits: 2, maximumFractionDigits: 1, roundingPriority: "lessPrecision" },
      { minimumIntegerDigits: 2, useGrouping: false },
    ].map((options) => format(options, [0, 1.025, 1.005, 7, 99.99, 12345.678])),
  "every digit of a bigint or a string": () =>
    format({}, [2n ** 70n, "12345678901234567890.1235", " 0x10 ", "x", null]),
  parts: () =>
    ["en-US", "de-DE"].map((locale) =>
      new Intl.NumberFormat(locale, { style: "currency", currency: "CHF" }).formatToParts(-1234.5),
    ),
  "numbering systems": () =>
    ["hi-u-nu-deva", "ar-EG-u-nu-latn", "en-u-nu-nonesuch"].map((tag) => (1234.5).toLocaleString(tag)),
  "toLocaleString of numbers, bigints and arrays": () => [
    (1234.5).toLocaleString(),
    (10n ** 20n).toLocaleString("de"),
    [1234.5, null, [2000]].toLocaleString("de", { minimumFractionDigits: 2 }),
    new Float64Array([1234.5, 1]).toLocaleString("fr"),
  ],
  "options that change between calls": () => {
    const options = { maximumFractionDigits: 0 };
    const first = Math.PI.toLocaleString("en", options);
    options.maximumFractionDigits = 4;
    return [first, Math.PI.toLocaleString("en", options), Math.PI.toLocaleString("en", Object.create(options))];
  },
  "resolved options": () => {
    const resolved = Intl.NumberFormat("de-DE-u-nu-latn-hc-h12", {
      style: "currency",
      currency: "jpy",
    }).resolvedOptions();
    return [resolved.locale, resolved.currency, resolved.maximumFractionDigits, resolved.useGrouping];
  },
  "bad options": () =>
    [
      null,
      { style: "money" },
      { style: "currency" },
      { currency: "EURO" },
      { style: "unit", unit: "parsec" },
      { minimumFractionDigits: 3, maximumFractionDigits: 2 },
      { maximumSignificantDigits: 0 },
      { roundingIncrement: 3 },
    ].map((options) => thrown(() => format(options, [1]))),
  plurals: () =>
    ["en", "fr", "ru", "pl", "ar", "ja"].map((locale) =>
      [0, 1, 1.5, 2, 5, 11, 21, 102, 1e6].map((count) => new Intl.PluralRules(locale).select(count)),
    ),
  "ordinals, shown decimals and ranges": () => [
    [1, 2, 3, 4, 11, 22].map((place) => new Intl.PluralRules("en", { type: "ordinal" }).select(place)),
    new Intl.PluralRules("en", { minimumFractionDigits: 1 }).select(1),
    new Intl.PluralRules("ru").selectRange(1, 2),
  ],
};
