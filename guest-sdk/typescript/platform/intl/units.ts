// Units of measure, simple ("meter") and compound ("meter-per-second").

import { COMMON, type Forms, fill, optionalRow, pickForm, row } from "./data.ts";
import { WIDTHS, type Width } from "./options.ts";

export function isUnit(unit: string): boolean {
  const parts = unit.split("-per-");
  return parts.length <= 2 && parts.every((part) => row<string[]>(COMMON, "values/unit").includes(part));
}

/** The pattern around a number of the given plural category. */
export function unitPattern(locale: string, unit: string, width: Width, category: string): string {
  const index = WIDTHS.indexOf(width);
  const own = optionalRow<Forms[]>(locale, `u/${unit}`)?.[index];
  if (own) return pickForm(own, category);
  const [above = "", below = ""] = unit.split("-per-");
  const numerator = unitPattern(locale, above, width, category);
  const per = optionalRow<(string | null)[]>(locale, `u/per/${below}`)?.[index];
  if (per) return fill(per, numerator);
  const denominator = fill(unitPattern(locale, below, width, "one"), "").trim();
  return fill(row<string[]>(locale, "u/per")[index] as string, numerator, denominator);
}
