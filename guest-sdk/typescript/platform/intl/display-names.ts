import { fill, optionalRow, row } from "./data.ts";
import { currencyCode } from "./number-format.ts";
import type { CurrencyNames } from "./number-writer.ts";
import { choice, defined, type Options, refuse, toOptions, WIDTHS, type Width } from "./options.ts";
import { canonicalTag, Resolved } from "./tags.ts";

const CODES: Record<string, RegExp> = {
  region: /^([a-z]{2}|\d{3})$/i,
  script: /^[a-z]{4}$/i,
  language: /^([a-z]{2,3}|[a-z]{5,8})(-[a-z\d]{2,8})*$/i,
  currency: /^[a-z]{3}$/i,
};

export class DisplayNames {
  readonly #options: { locale: string; style: Width; type: string; fallback: string; languageDisplay?: string };

  constructor(locales?: unknown, given?: unknown) {
    const options = toOptions(given);
    const locale = new Resolved(locales, options).id;
    const style = choice(options, "style", WIDTHS) ?? "long";
    const type = choice(options, "type", [...Object.keys(CODES), "calendar", "dateTimeField"]);
    if (!type) throw new TypeError("Intl.DisplayNames needs the option type");
    if (!CODES[type]) refuse(`display names of the type ${type}`, `It has those of ${Object.keys(CODES).join(", ")}.`);
    const fallback = choice(options, "fallback", ["code", "none"]) ?? "code";
    const display = choice(options, "languageDisplay", ["dialect", "standard"]) ?? "dialect";
    this.#options = { locale, style, type, fallback, languageDisplay: type === "language" ? display : undefined };
  }

  of(given: unknown): string | undefined {
    const { locale, type, fallback } = this.#options;
    let code = `${given}`;
    if (!CODES[type]?.test(code)) throw new RangeError(`${JSON.stringify(code)} is not the code of a ${type}`);
    let name: string | undefined;
    if (type === "language") {
      code = canonicalTag(code);
      name = this.#language(code);
    } else if (type === "currency") {
      code = currencyCode(code);
      name = optionalRow<CurrencyNames>(locale, `c/${code}`)?.[0];
    } else {
      code = type === "region" ? code.toUpperCase() : code.charAt(0).toUpperCase() + code.slice(1).toLowerCase();
      name = this.#name(type === "region" ? "t" : "s", code);
    }
    return name ?? (fallback === "code" ? code : undefined);
  }

  #name(table: string, code: string): string | undefined {
    const { locale, style } = this.#options;
    return (
      (style === "long" ? undefined : optionalRow<string>(locale, `${table}s/${code}`)) ??
      optionalRow(locale, `${table}/${code}`)
    );
  }

  /** A name such as "Swiss French", or "French (Switzerland)". */
  #language(tag: string): string | undefined {
    const { locale, fallback, languageDisplay } = this.#options;
    const [, language = "", script, region] = /^(\w+)(?:-([A-Z]\w{3}))?(?:-([A-Z]{2}|\d{3}))?$/.exec(tag) ?? [];
    if (!language) refuse(`the name of ${tag}, which has a variant`, "Ask for the name without the variant.");
    const dialect = languageDisplay === "dialect" && this.#name("l", tag);
    if (dialect) return dialect;
    const subtags = Object.entries({ l: language, s: script, t: region }).filter(([, code]) => code);
    const names = subtags.map(
      ([table, code = ""]) => this.#name(table, code) ?? (fallback === "code" ? code : undefined),
    );
    if (names.includes(undefined)) return undefined;
    const [name = "", ...qualifiers] = names as string[];
    if (qualifiers.length === 0) return name;
    const [pattern, separator] = row<[string, string]>(locale, "qualifiers");
    const brackets: Record<string, string> = pattern.includes("（")
      ? { "（": "［", "）": "］" }
      : { "(": "[", ")": "]" };
    const joined = qualifiers.reduce((left, right) => fill(separator, left, right));
    return fill(
      pattern,
      name,
      joined.replace(/[()（）]/g, (bracket) => brackets[bracket] ?? bracket),
    );
  }

  resolvedOptions(): Options {
    return defined(this.#options);
  }
}
