import { row } from "./data.ts";
import { choice, type Options, toOptions, WIDTHS, type Width } from "./options.ts";
import { join, literal, type Part, tidy } from "./parts.ts";
import { languageOf, Resolved } from "./tags.ts";

type Patterns = [pair: string, start: string, middle: string, end: string];

/** Spanish and Hebrew change the conjunction to suit the word after it, which CLDR's patterns do not show. */
function suit(language: string, pattern: string, next: string): string {
  if (language === "es" && /^(i|hi(?![ae]))/i.test(next)) return pattern.replace(" y ", " e ");
  if (language === "es" && /^(h?o|8|11( |$))/i.test(next)) return pattern.replace(" o ", " u ");
  if (language === "he" && /^\P{Script=Hebrew}/u.test(next)) return pattern.replace("ו{1}", "ו-{1}");
  return pattern;
}

export class ListFormat {
  readonly #locale: string;
  readonly #type: string;
  readonly #style: Width;

  constructor(locales?: unknown, given?: unknown) {
    const options = toOptions(given);
    this.#locale = new Resolved(locales, options).id;
    this.#type = choice(options, "type", ["conjunction", "disjunction", "unit"]) ?? "conjunction";
    this.#style = choice(options, "style", WIDTHS) ?? "long";
  }

  #write(list: Iterable<unknown>): Part[] {
    const items = [...list].map((item) => {
      if (typeof item !== "string") throw new TypeError(`Iterable yielded ${String(item)} which is not a string`);
      return item;
    });
    const widths = row<Patterns[]>(this.#locale, `list/${this.#type}`);
    const [pair, start, middle, end] = widths[WIDTHS.indexOf(this.#style)] as Patterns;
    const parts: Part[] = [];
    const closing: Part[] = [];
    for (const [index, value] of items.entries()) {
      const next = items[index + 1];
      let pattern = next === undefined ? "{0}" : index === 0 ? start : middle;
      if (index === items.length - 2) pattern = suit(languageOf(this.#locale), index ? end : pair, next as string);
      const [before = "", between = "", after] = pattern.split(/\{[01]\}/);
      parts.push(literal(before), { type: "element", value }, literal(between));
      if (after) closing.push(literal(after));
    }
    return parts.concat(closing.reverse());
  }

  format(list: Iterable<unknown> = []): string {
    return join(this.#write(list));
  }

  formatToParts(list: Iterable<unknown> = []): Part[] {
    return tidy(this.#write(list));
  }

  resolvedOptions(): Options {
    return { locale: this.#locale, type: this.#type, style: this.#style };
  }
}
