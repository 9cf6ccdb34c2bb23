import { collate, newCollator } from "stepwell:engine/intl";
import { choice, flag, keyword, type Options, refuse, toOptions } from "./options.ts";
import { languageOf, Resolved, withKeywords } from "./tags.ts";

/** The orders that a language has beside its usual one. Every language also has those under `und`. */
const COLLATIONS: Record<string, string[]> = {
  und: ["emoji", "eor"],
  ar: ["compat"],
  bn: ["trad"],
  de: ["phonebk"],
  es: ["trad"],
  fi: ["trad"],
  kn: ["trad"],
  ko: ["searchjl", "unihan"],
  ja: ["unihan"],
  si: ["dict"],
  sv: ["trad"],
  vi: ["trad"],
  zh: ["pinyin", "stroke", "unihan", "zhuyin"],
};

export function allCollations(): string[] {
  return [...new Set(Object.values(COLLATIONS).flat())].filter((name) => name !== "searchjl").sort();
}

export const CASE_ORDERS = ["upper", "lower", "false"];

/** The engine's collators. It never frees one, so none is forgotten here. */
const collators = new Map<string, number>();

export class Collator {
  readonly #options: Options;
  readonly #compare: (left: unknown, right: unknown) => number;

  constructor(locales?: unknown, given?: unknown) {
    const options = toOptions(given);
    const locale = new Resolved(locales, options);
    const usage = choice(options, "usage", ["sort", "search"]) ?? "sort";
    if (usage === "search")
      refuse('usage: "search"', 'Leave it out: sensitivity: "base" also ignores case and accents.');
    const language = languageOf(locale.id);
    const known = (name: string) => Boolean(COLLATIONS.und?.includes(name) || COLLATIONS[language]?.includes(name));
    const co = locale.setting("co", keyword(options, "collation"), known);
    if (co === "searchjl") refuse("the collation searchjl", "Leave it out.");
    const kn = locale.setting("kn", flag(options, "numeric")?.toString(), (value) => /^(true|false)$/.test(value));
    const kf = locale.setting("kf", choice(options, "caseFirst", CASE_ORDERS), (value) => CASE_ORDERS.includes(value));
    const sensitivity = choice(options, "sensitivity", ["base", "accent", "case", "variant"]) ?? "variant";
    const ignorePunctuation = flag(options, "ignorePunctuation") ?? language === "th";

    const tag = withKeywords(locale.id, { co, kn, kf });
    const key = `${tag} ${sensitivity} ${ignorePunctuation}`;
    const collator = collators.get(key) ?? newCollator(tag, sensitivity, ignorePunctuation);
    collators.set(key, collator);
    this.#compare = (left, right) => collate(collator, `${left}`, `${right}`);
    this.#options = {
      locale: locale.tag,
      usage,
      sensitivity,
      ignorePunctuation,
      collation: co ?? "default",
      numeric: kn === "true",
      caseFirst: kf ?? (language === "da" || language === "mt" ? "upper" : "false"),
    };
  }

  get compare(): (left: unknown, right: unknown) => number {
    return this.#compare;
  }

  resolvedOptions(): Options {
    return { ...this.#options };
  }
}
