import { optionalRow, row } from "./data.ts";
import { type DigitOptions, readDigitOptions, round, type Shown, show, toDecimal } from "./decimal.ts";
import { choice, defined, type Options, refuse, toOptions } from "./options.ts";
import { Resolved } from "./tags.ts";

type Relation = [operand: string, modulus: number, inside: boolean, ranges: [number, number][]];
type Rule = [category: string, alternatives: Relation[][]];

/** The rules look at the last few digits, and at whether there are more. */
const operand = (digits: string): number =>
  digits.length > 15 && /[1-9]/.test(digits.slice(0, -15)) ? 1e15 + Number(digits.slice(-15)) : Number(digits);

/** The plural category of `shown` × 10^exponent. Unicode's TS #35 defines the operands. */
export function category(locale: string, type: string, shown: Shown, exponent = 0): string {
  let { whole, fraction } = shown;
  if (exponent > 0) {
    whole += fraction.slice(0, exponent).padEnd(exponent, "0");
    fraction = fraction.slice(exponent);
  } else if (exponent < 0) {
    fraction = whole.slice(exponent).padStart(-exponent, "0") + fraction;
    whole = whole.slice(0, exponent);
  }
  const i = operand(whole);
  const f = operand(fraction);
  const t = f && operand(fraction.replace(/0+$/, ""));
  // No range has a number that is not an integer.
  const operands: Record<string, number> = { n: f ? Number.NaN : i, i, v: fraction.length, f, t, e: exponent };
  const holds = ([name, modulus, inside, ranges]: Relation) => {
    const value = modulus ? (operands[name] as number) % modulus : (operands[name] as number);
    return inside === ranges.some((range) => value >= range[0] && value <= range[1]);
  };
  return optionalRow<Rule[]>(locale, type)?.find((rule) => rule[1].some((all) => all.every(holds)))?.[0] ?? "other";
}

export class PluralRules {
  readonly #locale: string;
  readonly #type: string;
  readonly #digits: DigitOptions;

  constructor(locales?: unknown, given?: unknown) {
    const options = toOptions(given);
    this.#locale = new Resolved(locales, options).id;
    if (!optionalRow(this.#locale, "cardinal")) refuse(`plurals in ${this.#locale}`, "CLDR has no rules for them.");
    this.#type = choice(options, "type", ["cardinal", "ordinal"]) ?? "cardinal";
    if ((options.notation ?? "standard") !== "standard") refuse("the option notation of PluralRules", "Leave it out.");
    this.#digits = readDigitOptions(options, 0, 3, false);
  }

  select(number: number): string {
    const value = toDecimal(+number);
    if (typeof value === "number") return "other";
    return category(this.#locale, this.#type, show(...round(value, this.#digits), this.#digits));
  }

  selectRange(start: number, end: number): string {
    if (start === undefined || end === undefined) throw new TypeError("selectRange needs a start and an end");
    if (Number.isNaN(+start) || Number.isNaN(+end)) throw new RangeError("selectRange cannot take NaN");
    return row<Record<string, string>>(this.#locale, "ranges")[`${this.select(start)}-${this.select(end)}`] ?? "other";
  }

  resolvedOptions(): Options {
    const { roundingMode, roundingIncrement, trailingZeroDisplay, roundingPriority, ...digits } = this.#digits;
    const pluralCategories = [...(optionalRow<Rule[]>(this.#locale, this.#type) ?? []).map(([name]) => name), "other"];
    return defined({ locale: this.#locale, type: this.#type, ...digits, pluralCategories });
  }
}
