// Writes a number by CLDR's patterns, such as "¤#,##0.00;(¤#,##0.00)".

import { COMMON, cache, type Forms, fill, optionalRow, pickForm } from "./data.ts";
import { type Decimal, type DigitOptions, round, type Shown, shift, show, toDecimal } from "./decimal.ts";
import { localDigits, type Symbols, systemRow } from "./numbering.ts";
import type { Width } from "./options.ts";
import { literal, type Part, surround, trimmed } from "./parts.ts";
import { category } from "./plural-rules.ts";
import { unitPattern } from "./units.ts";

export interface NumberSettings {
  numberingSystem: string;
  style: "decimal" | "percent" | "currency" | "unit";
  currency?: string;
  currencyDisplay?: string;
  currencySign?: "standard" | "accounting";
  unit?: string;
  unitDisplay?: Width;
  digits: DigitOptions;
  useGrouping: string | false;
  notation: string;
  compactDisplay?: string;
  signDisplay: string;
}

export type CurrencyNames = [name: string, counted?: Forms];

/** What stands before and after the digits. A pattern with no digits, such as French "mille", has no `after`. */
type Affixes = [before: Part[], after?: Part[]];

const affixes = cache<Affixes>();
const groupSizes = cache<[last: number, others: number]>();

function readGroupSizes(pattern: string): [number, number] {
  const [, others, last = "###"] = /(?:,(#+))?,([#0]+)/.exec(pattern) ?? [];
  return [last.length, (others ?? last).length];
}

/** A currency is kept apart from the digits by a space, unless it meets them with a sign such as $. */
const SYMBOL_OR_SPACE = /[\p{S}\p{Z}]/u;

function currencySymbol(locale: string, code: string, narrow: boolean): string {
  return (narrow ? optionalRow<string>(locale, `cn/${code}`) : undefined) ?? optionalRow(locale, `cs/${code}`) ?? code;
}

/** A few currencies have a format of their own. ICU gives that of the region's currency to every other, too. */
function specialFormat(locale: string, code: string): { pattern: string; decimal: string; group: string } | undefined {
  const local = optionalRow<string>(COMMON, `currency/${locale.slice(-2)}`);
  return optionalRow(locale, `cf/${code}`) ?? optionalRow(locale, `cf/${local}`);
}

export class NumberWriter {
  readonly #locale: string;
  readonly #settings: NumberSettings;
  readonly #symbols: Symbols;
  readonly #pattern: string;
  readonly #decimal: string;
  readonly #group: string;
  readonly #currency: string = "";
  /** The unit to name after the number is written */
  readonly #unit?: string;
  /** The patterns for a thousand, ten thousand, and so on */
  readonly #compact: Forms[] = [];

  constructor(locale: string, settings: NumberSettings) {
    const { numberingSystem, style, currency, currencyDisplay, compactDisplay, unit } = settings;
    const symbols = systemRow<Symbols>(locale, numberingSystem);
    this.#locale = locale;
    this.#settings = settings;
    this.#symbols = symbols;
    this.#pattern = symbols.patterns.decimal;
    this.#decimal = symbols.decimal;
    this.#group = symbols.group;
    if (currency) {
      const special = specialFormat(locale, currency);
      this.#decimal = special?.decimal ?? symbols.currencyDecimal ?? symbols.decimal;
      this.#group = special?.group ?? symbols.currencyGroup ?? symbols.group;
      const usual = currencyDisplay === "name" ? "decimal" : (settings.currencySign ?? "standard");
      this.#pattern = special?.pattern ?? symbols.patterns[usual];
      const narrow = currencyDisplay === "narrowSymbol";
      this.#currency = currencyDisplay === "code" ? currency : currencySymbol(locale, currency, narrow);
    } else if (style === "percent" || unit === "percent") {
      if (compactDisplay || settings.unitDisplay === "long") this.#unit = "percent";
      else this.#pattern = symbols.patterns.percent;
    } else {
      this.#unit = unit;
    }
    if (compactDisplay) {
      const kind = currency && currencyDisplay !== "name" ? "currency" : compactDisplay;
      this.#compact = systemRow(locale, numberingSystem, `/${kind}`);
    }
  }

  /** Returns the parts, which the caller must not change, and a function for their plural category. */
  write(input: unknown): { parts: Part[]; plural: () => string } {
    const { style, currency, currencyDisplay, digits, notation, unitDisplay = "short" } = this.#settings;
    const value = toDecimal(input);
    let plural = () => "other";
    let parts: Part[];
    if (typeof value === "number") {
      const nan = Number.isNaN(value);
      const body = nan
        ? { type: "nan", value: this.#symbols.nan }
        : { type: "infinity", value: this.#symbols.infinity };
      parts = this.#wrap([body], this.#pattern, this.#sign(value < 0, nan), "literal");
    } else {
      const exact = shift(value, style === "percent" ? 2 : 0);
      const { rounded, shown, exponent } = this.#scale(exact);
      // ICU makes a unit agree with a compact number as it would be written in full.
      plural = () =>
        notation === "compact"
          ? category(this.#locale, "cardinal", show(...round(exact, digits), digits))
          : category(this.#locale, "cardinal", shown, exponent);
      const body = this.#digits(shown);
      if (notation === "scientific" || notation === "engineering") body.push(...this.#exponent(exponent));
      const compact = exponent ? this.#compactPattern(rounded, shown, exponent) : undefined;
      const sign = this.#sign(value.negative, !rounded.digits);
      parts = this.#wrap(body, compact ?? this.#pattern, sign, compact ? "compact" : "literal");
    }

    if (this.#unit) {
      parts = surround(unitPattern(this.#locale, this.#unit, unitDisplay, plural()), "unit", parts);
    } else if (currency && currencyDisplay === "name") {
      const [name, counted = name] = optionalRow<CurrencyNames>(this.#locale, `c/${currency}`) ?? [currency];
      const count = plural();
      parts = surround(
        fill(pickForm(this.#symbols.currencyName, count), "{0}", pickForm(counted, count)),
        "currency",
        parts,
      );
    }
    return { parts, plural };
  }

  #compactForms(magnitude: number): Forms | undefined {
    return this.#compact[Math.min(magnitude - 3, this.#compact.length - 1)];
  }

  /** The power of ten that the notation takes out of a number whose first digit has this magnitude. */
  #exponentFor(magnitude: number): number {
    const { notation } = this.#settings;
    if (notation === "scientific") return magnitude;
    if (notation === "engineering") return Math.floor(magnitude / 3) * 3;
    const forms = this.#compactForms(magnitude);
    const pattern = forms === undefined ? "0" : pickForm(forms, "other");
    if (pattern === "0") return 0;
    return Math.min(magnitude, this.#compact.length + 2) + 1 - (/0+/.exec(pattern)?.[0].length ?? 1);
  }

  #scale(value: Decimal): { rounded: Decimal; shown: Shown; exponent: number } {
    const { digits, notation } = this.#settings;
    let exponent = notation === "standard" ? 0 : this.#exponentFor(value.point - 1);
    let [rounded, places] = round(shift(value, -exponent), digits);
    // Rounding can carry into a new digit, as when 999,999 becomes 1M and not 1000K.
    if (notation !== "standard" && rounded.digits && rounded.point + exponent > value.point) {
      const carried = shift(rounded, exponent);
      exponent = this.#exponentFor(value.point);
      [rounded, places] = round(shift(carried, -exponent), digits);
    }
    return { rounded, shown: show(rounded, places, digits), exponent };
  }

  #compactPattern(rounded: Decimal, shown: Shown, exponent: number): string | undefined {
    const forms = this.#compactForms(rounded.point - 1 + exponent);
    if (typeof forms !== "object") return forms;
    const exactlyOne = rounded.digits === "1" && rounded.point === 1 && !rounded.negative;
    const pattern = (exactlyOne && forms[1]) || pickForm(forms, category(this.#locale, "cardinal", shown));
    return pattern === "0" ? undefined : pattern;
  }

  #digits({ whole, fraction }: Shown): Part[] {
    const { numberingSystem, useGrouping } = this.#settings;
    const parts: Part[] = [];
    let start = 0;
    if (useGrouping && whole.length > 2) {
      const [last, step] = groupSizes(this.#pattern, () => readGroupSizes(this.#pattern));
      const leading = whole.length - last;
      const least = useGrouping === "always" ? 1 : useGrouping === "min2" ? 2 : this.#symbols.minimumGrouping;
      for (let end = leading % step || step; leading >= least && end <= leading; start = end, end += step) {
        parts.push({ type: "integer", value: localDigits(whole.slice(start, end), numberingSystem) });
        parts.push({ type: "group", value: this.#group });
      }
    }
    parts.push({ type: "integer", value: localDigits(whole.slice(start), numberingSystem) });
    if (fraction) {
      parts.push({ type: "decimal", value: this.#decimal });
      parts.push({ type: "fraction", value: localDigits(fraction, numberingSystem) });
    }
    return parts;
  }

  #exponent(exponent: number): Part[] {
    return [
      ...trimmed("exponentSeparator", this.#symbols.exponential),
      ...trimmed("exponentMinusSign", exponent < 0 ? this.#symbols.minusSign : ""),
      { type: "exponentInteger", value: localDigits(`${Math.abs(exponent)}`, this.#settings.numberingSystem) },
    ];
  }

  #sign(negative: boolean, zero: boolean): "" | "+" | "-" {
    const { signDisplay } = this.#settings;
    if (signDisplay === "never" || (zero && (signDisplay === "exceptZero" || signDisplay === "negative"))) return "";
    if (negative) return "-";
    return signDisplay === "always" || signDisplay === "exceptZero" ? "+" : "";
  }

  /** Puts the pattern's text around the digits. `type` is the type of its words. */
  #wrap(body: Part[], pattern: string, sign: string, type: string): Part[] {
    const { numberingSystem, style } = this.#settings;
    const key = `${this.#locale} ${numberingSystem} ${style} ${this.#currency} ${sign} ${pattern}`;
    const [before, after] = affixes(key, () => this.#affixes(pattern, sign, type));
    if (!after) return before;
    const spaced = (edge: Part | undefined, at: number, digits: Part | undefined) =>
      edge?.type === "currency" &&
      /integer|fraction/i.test(digits?.type ?? "") &&
      !SYMBOL_OR_SPACE.test(edge.value.at(at) ?? "")
        ? [literal("\u00a0")]
        : [];
    if (!this.#currency) return before.concat(body, after);
    return before.concat(spaced(before.at(-1), -1, body[0]), body, spaced(after[0], 0, body.at(-1)), after);
  }

  #affixes(pattern: string, sign: string, type: string): Affixes {
    const [positive = "", negative] = pattern.split(";");
    const ownSign = negative !== undefined && (sign === "-" || (sign === "+" && negative.includes("-")));
    const chosen = ownSign ? negative : sign ? `-${positive}` : positive;
    const { plusSign, minusSign, percentSign } = this.#symbols;
    const expand = (affix: string) =>
      (affix.match(/[-%¤]|(?:'[^']*'|[^-%¤'])+/g) ?? []).flatMap((token) => {
        if (token === "¤") return trimmed("currency", this.#currency);
        if (token === "%") return trimmed(this.#settings.style === "unit" ? "unit" : "percentSign", percentSign);
        if (token === "-") return sign === "+" ? trimmed("plusSign", plusSign) : trimmed("minusSign", minusSign);
        return trimmed(
          type,
          token.replace(/'([^']*)'/g, (_, quoted: string) => quoted || "'"),
        );
      });
    const [before = "", after] = chosen.split(/[#0][#0,.]*/);
    return [expand(before), after === undefined ? undefined : expand(after)];
  }
}
