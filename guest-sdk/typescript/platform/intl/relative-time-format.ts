import { type Forms, optionalRow, pickForm } from "./data.ts";
import { readDigitOptions } from "./decimal.ts";
import { NumberWriter } from "./number-writer.ts";
import { readNumberingSystem } from "./numbering.ts";
import { choice, type Options, toOptions, WIDTHS, type Width } from "./options.ts";
import { join, literal, type Part, surround, tidy } from "./parts.ts";
import { Resolved } from "./tags.ts";

/** `words` has the offsets that have a word of their own, such as "yesterday". */
type Phrases = [past: Forms, future: Forms, words: Record<string, string>];

export class RelativeTimeFormat {
  readonly #locale: Resolved;
  readonly #options: { style: Width; numeric: string; numberingSystem: string };
  readonly #numbers: NumberWriter;

  constructor(locales?: unknown, given?: unknown) {
    const options = toOptions(given);
    this.#locale = new Resolved(locales, options);
    const numberingSystem = readNumberingSystem(this.#locale, options);
    this.#options = {
      style: choice(options, "style", WIDTHS) ?? "long",
      numeric: choice(options, "numeric", ["always", "auto"]) ?? "always",
      numberingSystem,
    };
    this.#numbers = new NumberWriter(this.#locale.id, {
      numberingSystem,
      style: "decimal",
      digits: readDigitOptions({ roundingMode: "halfEven" }, 0, 3, false),
      useGrouping: "auto",
      notation: "standard",
      signDisplay: "never",
    });
  }

  #write(offset: number, name: unknown): Part[] {
    if (!Number.isFinite(offset)) throw new RangeError(`A relative time must be finite, and ${offset} is not`);
    const unit = `${name}`.replace(/s$/, "");
    const phrases = optionalRow<Phrases>(this.#locale.id, `r${WIDTHS.indexOf(this.#options.style)}/${unit}`);
    if (!phrases) throw new RangeError(`Invalid unit argument for format() '${name}'`);
    const [past, future, words] = phrases;
    // ICU takes an offset for a whole one if they agree to two places.
    const rounded = (Math.sign(offset) * Math.round(Math.abs(offset) * 100)) / 100;
    const word = this.#options.numeric === "auto" && Math.abs(rounded) <= 2 && words[rounded];
    if (word) return [literal(word)];
    const { parts, plural } = this.#numbers.write(offset);
    const number = parts.map((part) => ({ ...part, unit }));
    return surround(pickForm(offset < 0 || Object.is(offset, -0) ? past : future, plural()), "literal", number);
  }

  format(offset: number, unit: unknown): string {
    return join(this.#write(+offset, unit));
  }

  formatToParts(offset: number, unit: unknown): Part[] {
    return tidy(this.#write(+offset, unit));
  }

  resolvedOptions(): Options {
    return { locale: this.#locale.tag, ...this.#options };
  }
}
