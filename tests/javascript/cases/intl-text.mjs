// Sorting, case, lists, segments, names and language tags, and what Stepwell refuses.

import { thrown } from "./support/thrown.mjs";

const sorted = (words, ...settings) => words.split(" ").sort(new Intl.Collator(...settings).compare);
const segments = (text, granularity) => [...new Intl.Segmenter("en", { granularity }).segment(text)];

export const cases = {
  "each language's order": () =>
    ["en", "de", "de-u-co-phonebk", "sv", "es", "tr", "pl"].map((tag) => sorted("z ä ad af A a ñ nz ı i ł m _ 1", tag)),
  "Chinese and Japanese orders": () => ["zh", "zh-TW", "ja"].map((tag) => sorted("中 一 阿 波 あ カ", tag)),
  "collator options": () => [
    sorted("a10 a9 A9", "en", { numeric: true, caseFirst: "upper" }),
    sorted("a10 a9", "en-u-kn"),
    sorted("a-c ab", "en", { ignorePunctuation: true }),
    ["base", "accent", "case", "variant"].map((sensitivity) =>
      ["A", "á", "b"].map((other) => "a".localeCompare(other, undefined, { sensitivity })),
    ),
  ],
  localeCompare: () => [
    "a".localeCompare("B"),
    "é".localeCompare("e\u0301"),
    "ä".localeCompare("z", "sv"),
    "1".localeCompare(1),
  ],
  case: () => [
    ["en", "tr", "lt", "el"].map((tag) => ["iß άλφα\ud800".toLocaleUpperCase(tag), "IÌİ ΟΣ".toLocaleLowerCase(tag)]),
    "i".toLocaleUpperCase(),
  ],
  lists: () =>
    ["en", "en-GB", "es", "ja"].map((locale) =>
      ["conjunction", "disjunction"].map((type) =>
        [[], ["a"], ["a", "isla"], ["a", "b", "c", "otro"]].map((list) =>
          new Intl.ListFormat(locale, { type }).format(list),
        ),
      ),
    ),
  "parts of a list": () => new Intl.ListFormat("en", { style: "short" }).formatToParts(new Set(["a", "b", "c"])),
  graphemes: () => segments("e\u0301👨‍👩‍👧🇩🇪\r\n\ud800한"),
  "words and sentences": () => [
    segments("It's 3.5, isn't it? 3개", "word"),
    segments("One. Two? Three", "sentence"),
    segments(""),
  ],
  "the segment at an index": () =>
    [-1, 0, 2, 3, 4].map((index) => new Intl.Segmenter().segment("a😀b").containing(index)),
  "display names": () =>
    Object.entries({
      region: ["US", "QQ"],
      language: ["fr", "en-GB", "de-LU"],
      script: ["Cyrl"],
      currency: ["JPY"],
    }).map(([type, codes]) =>
      ["en", "de"].map((tag) => codes.map((code) => new Intl.DisplayNames(tag, { type }).of(code))),
    ),
  "canonical tags": () =>
    Intl.getCanonicalLocales(["EN-us", "en-US", "iw", "zh-hant-tw", "de-u-nu-latn-ca-gregory", "default"]),
  "bad tags": () => ["en_US", "", "e", "en-", "de-DE-u", [1], null].map((tag) => thrown(() => (1).toLocaleString(tag))),
  "the choice of a locale": () =>
    ["fr-US", "zh-TW", ["xx", "de"], "xx", [], new Intl.Locale("pt-PT")].map(
      (tags) => Intl.NumberFormat(tags).resolvedOptions().locale,
    ),
  Locale: () => {
    const locale = new Intl.Locale("zh-TW-u-kn-ca-roc-x-own", { hourCycle: "h23", region: "HK" });
    const { baseName, language, script, region, calendar, hourCycle, numeric } = locale;
    const fields = { baseName, language, script, region, calendar, hourCycle, numeric };
    return [fields, `${locale}`, `${locale.maximize()}`, `${new Intl.Locale("en-Latn-US").minimize()}`];
  },
  "weeks and directions": () =>
    ["en-US", "de", "ar-EG"].map((tag) => {
      const locale = new Intl.Locale(tag);
      const { firstDay, weekend } = locale.getWeekInfo?.() ?? locale.weekInfo;
      return [firstDay, weekend, locale.getTextInfo?.() ?? locale.textInfo];
    }),
  "supported values": () =>
    Object.entries({ timeZone: "Europe/Paris", currency: "EUR", unit: "byte", numberingSystem: "thai" }).map(
      ([key, value]) => Intl.supportedValuesOf(key).includes(value),
    ),
  "classes and tags": () => [
    Intl.Collator() instanceof Intl.Collator,
    new (class extends Intl.NumberFormat {})("de").format(1.5),
    [Intl, new Intl.PluralRules(), Intl.DateTimeFormat()].map((value) => Object.prototype.toString.call(value)),
    thrown(() => Intl.ListFormat()),
  ],
  "the included locales": () => Intl.DateTimeFormat.supportedLocalesOf(["nb", "de-AT", "xx", "en-u-hc-h23"]),
  refusals: () =>
    [
      () => (1).toLocaleString(["nb-NO", "en"]),
      () => (1).toLocaleString("haw"),
      () => new Date(0).toLocaleString("ja-u-ca-japanese"),
      () => new Intl.DateTimeFormat().formatRange(0, 1),
      () => new Intl.Collator("en", { usage: "search" }),
      () => segments("中文", "word"),
    ].map((call) => thrown(call, "message")),
};

export const expected = {
  "the included locales": ["de-AT", "en-u-hc-h23"],
  refusals: [
    'The locale "nb-NO" is not included in this handler. Add it to handler.toml: locales = ["nb"]',
    'The locale "haw" is not included in this handler. Stepwell has no data for that language. Choose among locales with supportedLocalesOf.',
    `Stepwell's Intl does not support the calendar japanese in ja. Use calendar: "gregory".`,
    "Stepwell's Intl does not support DateTimeFormat's formatRange. Format each end with format.",
    `Stepwell's Intl does not support usage: "search". Leave it out: sensitivity: "base" also ignores case and accents.`,
    `Stepwell's Intl does not support finding the words of Chinese, Japanese, Thai, Lao, Khmer or Burmese. Use granularity: "grapheme".`,
  ],
};
