// Numbering systems: their digits, and a locale's symbols and patterns for each.

import { COMMON, cache, type Forms, optionalRow, row } from "./data.ts";
import { keyword, type Options, refuse } from "./options.ts";
import type { Resolved } from "./tags.ts";

export interface Symbols {
  decimal: string;
  group: string;
  currencyDecimal?: string;
  currencyGroup?: string;
  percentSign: string;
  plusSign: string;
  minusSign: string;
  exponential: string;
  infinity: string;
  nan: string;
  minimumGrouping: number;
  patterns: Record<"decimal" | "percent" | "standard" | "accounting", string>;
  currencyName: Forms;
}

const isSystem = (name: string) => optionalRow(COMMON, `digits/${name}`) !== undefined;

export function readNumberingSystem(locale: Resolved, options: Options): string {
  return locale.setting("nu", keyword(options, "numberingSystem"), isSystem) ?? row(locale.id, "nu");
}

/** One of a locale's rows for a numbering system. Most systems borrow those for Latin digits. */
export function systemRow<T>(locale: string, system: string, suffix = ""): T {
  const own = optionalRow<T>(locale, `nu/${system}${suffix}`);
  if (own) return own;
  if (system.startsWith("arab")) refuse(`the numbering system ${system} in ${locale}`, "Use the locale ar or fa.");
  return row(locale, `nu/latn${suffix}`);
}

const alphabets = cache<string[]>();

/** Rewrites the ASCII digits in a text. */
export function localDigits(text: string, system: string): string {
  if (system === "latn") return text;
  const digits = alphabets(system, () => [...row<string>(COMMON, `digits/${system}`)]);
  return text.replace(/\d/g, (digit) => digits[Number(digit)] as string);
}
