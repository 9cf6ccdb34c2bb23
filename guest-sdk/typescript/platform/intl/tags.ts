// Language tags, and the choice of a locale among those that a caller asks for.

import { canonicalize } from "stepwell:engine/intl";
import { COMMON, cache, hasLocale, optionalRow } from "./data.ts";
import { choice, type Options, refuse, toOptions } from "./options.ts";

const DEFAULT_LOCALE = "en-US";

export interface Tag {
  /** The language, script, region and variants */
  base: string;
  /** The keys and values of the `-u-` extension */
  keywords: Record<string, string>;
  /** The other extensions, each with its leading hyphen */
  others: string[];
}

/** Applies one of the engine's functions on tags. Those reject a language of five to eight letters, such as "default". */
export function rewrite(tag: string, change: (tag: string) => string | undefined): string {
  const long = /^[a-z]{5,8}(?=-|$)/i.exec(tag)?.[0];
  const changed = long ? canonicalize(`und${tag.slice(long.length)}`)?.replace("und", long.toLowerCase()) : change(tag);
  if (changed === undefined || tag.includes("_")) {
    throw new RangeError(`Incorrect locale information provided: ${JSON.stringify(tag)} is not a tag such as "en-US"`);
  }
  return changed;
}

const canonicalTags = cache<string>();

export function canonicalTag(tag: unknown): string {
  if (typeof tag !== "string" && (typeof tag !== "object" || tag === null)) {
    throw new TypeError("A locale must be a string or an Intl.Locale");
  }
  const text = `${tag}`;
  return canonicalTags(text, () => rewrite(text, canonicalize));
}

export function getCanonicalLocales(locales?: unknown): string[] {
  if (locales === undefined) return [];
  if (locales === null) throw new TypeError("Incorrect locale information provided: null");
  if (typeof locales === "string" || Object(locales)[Symbol.toStringTag] === "Intl.Locale")
    return [canonicalTag(locales)];
  const tags = new Set<string>();
  Array.prototype.forEach.call(locales, (tag) => tags.add(canonicalTag(tag)));
  return [...tags];
}

/** Takes a canonical tag apart. */
export function parseTag(tag: string): Tag {
  if (!/-.-/.test(tag)) return { base: tag, keywords: {}, others: [] };
  const [open = "", secret] = tag.split(/(?=-x-)(.*)/);
  const [base = "", ...extensions] = open.split(/(?=-.-)/);
  const keywords: Record<string, string> = {};
  const unicode = extensions.find((extension) => extension.startsWith("-u-")) ?? "";
  for (const [, key = "", value = ""] of unicode.matchAll(/-(\w\w)\b((?:-\w{3,})*)/g)) keywords[key] = value.slice(1);
  const others = extensions.filter((extension) => extension !== unicode);
  return { base, keywords, others: secret ? [...others, secret] : others };
}

export function withKeywords(base: string, keywords: Record<string, string | undefined>): string {
  let extension = "";
  for (const key of Object.keys(keywords).sort()) {
    const value = keywords[key];
    if (value !== undefined) extension += value === "" || value === "true" ? `-${key}` : `-${key}-${value}`;
  }
  return extension ? `${base}-u${extension}` : base;
}

export const languageOf = (tag: string): string => tag.split("-", 1)[0] as string;

/** The longest prefix of the tag that has data. A language comes whole, so this is what Node.js would choose. */
function nearest(tag: string): string | undefined {
  for (let prefix = parseTag(tag).base; prefix; prefix = prefix.replace(/-?\w+$/, "")) {
    if (hasLocale(prefix)) return prefix;
  }
  return undefined;
}

export function supportedLocalesOf(locales?: unknown, options?: unknown): string[] {
  choice(toOptions(options), "localeMatcher", ["lookup", "best fit"]);
  return getCanonicalLocales(locales).filter(nearest);
}

const chosenLocales = cache<Tag>();

function choose(requested: string[]): Tag {
  for (const tag of requested) {
    if (/^en-US-(u-va-)?posix/.test(tag)) refuse(`the locale ${tag}`, "Use en-US.");
    const base = nearest(tag);
    if (base) return { ...parseTag(tag), base };
    // Like Node.js, pass over a tag that names no known language, such as "default".
    const language = languageOf(tag);
    const available = optionalRow<boolean>(COMMON, `language/${language}`);
    if (available === undefined) continue;
    const remedy = available
      ? `Add it to handler.toml: locales = ["${language}"]`
      : "Stepwell has no data for that language. Choose among locales with supportedLocalesOf.";
    throw new RangeError(`The locale "${tag}" is not included in this handler. ${remedy}`);
  }
  return parseTag(DEFAULT_LOCALE);
}

/** The locale of one formatter. */
export class Resolved {
  /** The locale whose rows to read */
  readonly id: string;
  readonly #asked: Record<string, string>;
  readonly #used: Record<string, string> = {};

  constructor(locales: unknown, options: Options) {
    const requested = getCanonicalLocales(locales);
    choice(options, "localeMatcher", ["lookup", "best fit"]);
    const { base, keywords } = chosenLocales(requested.join(), () => choose(requested));
    this.id = base;
    this.#asked = keywords;
  }

  /** A setting that either an option or the tag can give. As the standard says, an unknown value counts as none. */
  setting(key: string, option: string | undefined, known: (value: string) => boolean): string | undefined {
    if (option !== undefined && !known(option)) return this.setting(key, undefined, known);
    const asked = this.#asked[key] === "" ? "true" : this.#asked[key];
    if (asked === undefined || !known(asked) || (option ?? asked) !== asked) return option;
    this.#used[key] = asked;
    return asked;
  }

  /** The tag for `resolvedOptions`, with the keywords that took effect. */
  get tag(): string {
    return withKeywords(this.id, this.#used);
  }
}
