import { COMMON, optionalRow } from "./data.ts";
import { readDigitOptions } from "./decimal.ts";
import { type NumberSettings, NumberWriter } from "./number-writer.ts";
import { readNumberingSystem } from "./numbering.ts";
import { choice, defined, type Options, refuse, text, toOptions, WIDTHS } from "./options.ts";
import { join, type Part, tidy } from "./parts.ts";
import { Resolved } from "./tags.ts";
import { isUnit } from "./units.ts";

export function currencyCode(code: string): string {
  if (!/^[a-z]{3}$/i.test(code)) throw new RangeError(`Invalid currency code : ${code}`);
  return code.toUpperCase();
}

function readStyle(options: Options): Partial<NumberSettings> & Pick<NumberSettings, "style"> {
  const style = choice(options, "style", ["decimal", "percent", "currency", "unit"]) ?? "decimal";
  const code = text(options, "currency");
  const currency = code === undefined ? undefined : currencyCode(code);
  const currencyDisplay = choice(options, "currencyDisplay", ["code", "symbol", "narrowSymbol", "name"]) ?? "symbol";
  const currencySign = choice(options, "currencySign", ["standard", "accounting"]) ?? "standard";
  const unit = text(options, "unit");
  const unitDisplay = choice(options, "unitDisplay", WIDTHS) ?? "short";
  if (unit !== undefined && !isUnit(unit))
    throw new RangeError(`Invalid unit argument for Intl.NumberFormat() '${unit}'`);
  if (style === "currency") {
    if (!currency) throw new TypeError("Currency code is required with currency style.");
    return { style, currency, currencyDisplay, currencySign };
  }
  if (style !== "unit") return { style };
  if (!unit) throw new TypeError("Unit is required with unit style.");
  if (unit.startsWith("percent-")) refuse(`the unit ${unit}`, 'Use the unit "percent", and add the rest as text.');
  return { style, unit, unitDisplay };
}

function readGrouping(options: Options, fallback: string): string | false {
  const value = options.useGrouping;
  if (value === undefined || value === "true" || value === "false") return fallback;
  if (value === true) return "always";
  return value ? (choice(options, "useGrouping", ["min2", "auto", "always"]) ?? fallback) : false;
}

export class NumberFormat {
  readonly #locale: Resolved;
  readonly #settings: NumberSettings;
  readonly #writer: NumberWriter;
  #format?: (value?: unknown) => string;

  constructor(locales?: unknown, given?: unknown) {
    const options = toOptions(given);
    this.#locale = new Resolved(locales, options);
    const numberingSystem = readNumberingSystem(this.#locale, options);
    const style = readStyle(options);
    const notation = choice(options, "notation", ["standard", "scientific", "engineering", "compact"]) ?? "standard";
    const compactDisplay = choice(options, "compactDisplay", ["short", "long"]) ?? "short";
    const compact = notation === "compact";
    const hasCents = style.currency && notation === "standard";
    const cents = hasCents ? (optionalRow<number>(COMMON, `fraction/${style.currency}`) ?? 2) : undefined;
    this.#settings = {
      numberingSystem,
      ...style,
      digits: readDigitOptions(options, cents ?? 0, cents ?? (style.style === "percent" ? 0 : 3), compact),
      useGrouping: readGrouping(options, compact ? "min2" : "auto"),
      notation,
      compactDisplay: compact ? compactDisplay : undefined,
      signDisplay: choice(options, "signDisplay", ["auto", "never", "always", "exceptZero", "negative"]) ?? "auto",
    };
    this.#writer = new NumberWriter(this.#locale.id, this.#settings);
  }

  get format(): (value?: unknown) => string {
    this.#format ??= (value) => join(this.#writer.write(value).parts);
    return this.#format;
  }

  formatToParts(value?: unknown): Part[] {
    return tidy(this.#writer.write(value).parts);
  }

  formatRange(): never {
    refuse("NumberFormat's formatRange", "Format each end with format.");
  }

  formatRangeToParts(): never {
    refuse("NumberFormat's formatRangeToParts", "Format each end with formatToParts.");
  }

  resolvedOptions(): Options {
    const { digits, useGrouping, notation, compactDisplay, signDisplay, ...style } = this.#settings;
    const { roundingMode, roundingIncrement, trailingZeroDisplay, roundingPriority, ...counts } = digits;
    const rounding = { roundingMode, roundingIncrement, trailingZeroDisplay, roundingPriority };
    const display = { useGrouping, notation, compactDisplay, signDisplay };
    return defined({ locale: this.#locale.tag, ...style, ...counts, ...display, ...rounding });
  }
}
