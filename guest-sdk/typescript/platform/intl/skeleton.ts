// Finds a locale's pattern, such as "EEE, MMM d", for a skeleton of fields, such as "MMMEd". The method is that of
// "Matching Skeletons" in Unicode's TS #35, with the weights that make it choose as ICU does.

import { fill, row } from "./data.ts";

/** The letters of each field. js-runtime/intl-data/skeletons.mjs numbers the fields alike. */
const FIELDS = ["G", "y", "ML", "Ec", "d", "abB", "hHkK", "m", "s", "S", "vzZO"];
const [MONTH, WEEKDAY, PERIOD, HOUR, MINUTE, SECOND, FRACTION] = [2, 3, 5, 6, 7, 8, 9];
const DATE_FIELDS = (1 << PERIOD) - 1;

const FIELD_OF: Record<string, number> = {};
for (const [field, letters] of FIELDS.entries()) for (const letter of letters) FIELD_OF[letter] = field;

/** How far each letter is from the usual letter of its field. */
const LETTER_DISTANCE: Record<string, number> = {
  L: 16,
  c: 32,
  b: 16,
  B: 48,
  K: 16,
  H: 160,
  k: 176,
  Z: 14,
  O: 16,
  v: 32,
};
const MISSING_FIELD = 4096;

/** Matches quoted text, or a run of one letter. */
export const TOKEN = /'[^']*'|([a-zA-Z])\1*/g;

type Candidate = [fields: number, skeleton: string, pattern: string, given: 0 | 1];

export interface Styles {
  date: string[];
  time: string[];
  both: string[];
}

/** Each field's run of letters, by the field's number. */
type Fields = (string | undefined)[];

export function fieldsOf(pattern: string): Fields {
  const fields: Fields = [];
  for (const run of pattern.match(TOKEN) ?? []) {
    const field = FIELD_OF[run[0] as string];
    if (field !== undefined) fields[field] = run;
  }
  return fields;
}

/** Places a field on a line, on which numbers are positive and names are negative. */
function position(run: string): number {
  const letter = run[0] as string;
  const distance = LETTER_DISTANCE[letter] ?? 0;
  if ("ydhHkKmsS".includes(letter) || ("ML".includes(letter) && run.length < 3)) return 256 + distance + run.length;
  return -(run.length === 5 ? 257 : run.length === 4 ? 260 : 259) - distance;
}

class Matcher {
  readonly #candidates: Candidate[];
  readonly #append: string[];
  readonly #wanted: Fields;
  readonly #decimal: string;

  constructor(locale: string, calendar: string, wanted: Fields, decimal: string) {
    this.#candidates = row(locale, `${calendar}/skeletons`);
    this.#append = row(locale, `${calendar}/append`);
    this.#wanted = wanted;
    this.#decimal = decimal;
  }

  /** The nearest pattern that has no field outside `mask`, and the fields that it lacks. */
  nearest(mask: number): { pattern: string; missing: number } {
    let best = { distance: Number.POSITIVE_INFINITY, missing: mask, pattern: "", given: [] as Fields };
    for (const candidate of this.#candidates) {
      if (candidate[0] & ~mask) continue;
      const missing = mask & ~candidate[0];
      let distance = 0;
      for (let rest = missing; rest; rest &= rest - 1) distance += MISSING_FIELD;
      if (distance > best.distance) continue;
      const fields = fieldsOf(candidate[1]);
      fields.forEach((run, field) => {
        distance += Math.abs(position(run as string) - position(this.#wanted[field] as string));
      });
      if (distance < best.distance || (distance === best.distance && missing > best.missing)) {
        best = { distance, missing, pattern: candidate[2], given: candidate[3] ? fields : [] };
      }
    }
    return { pattern: best.pattern.replace(TOKEN, (run) => this.#adjust(run, best.given)), missing: best.missing };
  }

  /** Gives a field of the pattern the width that was asked for, unless the locale chose another for that very request. */
  #adjust(run: string, given: Fields): string {
    const field = FIELD_OF[run[0] as string] ?? -1;
    const wanted = this.#wanted[field];
    if (!wanted || field === MINUTE || field === SECOND) return run;
    const width = field === WEEKDAY ? Math.max(wanted.length, 3) : wanted.length;
    const own = given[field];
    const keep = own && (own.length === width || position(run) > 0 !== position(own) > 0);
    const letter = field === MONTH || field === WEEKDAY || field === HOUR ? run[0] : wanted[0];
    return (letter as string).repeat(keep ? run.length : width);
  }

  /** The nearest pattern, with a second one appended for what it lacks. ICU never appends a third. */
  complete(mask: number): string {
    if (!mask) return "";
    let { pattern, missing } = this.nearest(mask);
    if (missing & (1 << FRACTION) && mask & ~missing & (1 << SECOND)) {
      const fraction = this.#decimal + this.#wanted[FRACTION];
      pattern = pattern.replace(TOKEN, (run) => (run[0] === "s" ? run + fraction : run));
      missing &= ~(1 << FRACTION);
    }
    if (!missing) return pattern;
    const next = this.nearest(missing);
    const last = 31 - Math.clz32(missing & ~next.missing);
    return fill(this.#append[last] ?? "{0}", pattern, next.pattern);
  }
}

/** `decimal` separates seconds from their fraction. */
export function bestPattern(locale: string, calendar: string, skeleton: string, decimal: string): string {
  const wanted = fieldsOf(skeleton);
  if (wanted[MINUTE] && wanted[FRACTION]) wanted[SECOND] ??= "s";
  if (wanted[HOUR]) wanted[PERIOD] = /[hK]/.test(wanted[HOUR]) ? (wanted[PERIOD] ?? "a") : undefined;
  const mask = wanted.reduce((mask, run, field) => (run ? mask | (1 << field) : mask), 0);

  const matcher = new Matcher(locale, calendar, wanted, decimal);
  const whole = matcher.nearest(mask);
  if (!whole.missing) return whole.pattern;
  const date = matcher.complete(mask & DATE_FIELDS);
  const time = matcher.complete(mask & ~DATE_FIELDS);
  if (!date || !time) return date || time;
  const month = wanted[MONTH]?.length;
  const style = month === 4 ? (wanted[WEEKDAY] ? 0 : 1) : month === 3 ? 2 : 3;
  return fill(row<Styles>(locale, `${calendar}/styles`).both[style] as string, time, date);
}
