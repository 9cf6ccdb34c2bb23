import { builtEdition } from "./building.ts";
import { Failure } from "./failure.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

const SYMBOLS = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY, w: 7 * DAY };
/** Each of these may have a plural `s`. */
const WORDS = {
  millisecond: 1,
  milli: 1,
  msec: 1,
  second: SECOND,
  sec: SECOND,
  minute: MINUTE,
  min: MINUTE,
  hour: HOUR,
  hr: HOUR,
  day: DAY,
  week: 7 * DAY,
  wk: 7 * DAY,
};

/** A number and its unit, up to the next number. */
const TERM = /((?:^[-+])?[\d.]+(?:[eE][-+]?\d+)?) ?([a-z]+)(?: (?=[\d.]))?/gy;

type Unit = keyof typeof SYMBOLS | `${keyof typeof WORDS}${"" | "s"}`;

/** Milliseconds, or numbers with units, as in `"1.5s"`, `"26 hours"` and `"1h 30m"`. */
export type Duration = number | `${number}${"" | " "}${Unit}` | `${number}${string}${number}${"" | " "}${Unit}`;

/** Rounds up, so that no wait is shorter than was asked. A time that has passed is 0. */
export function millis(duration: Duration): number {
  const value = typeof duration === "number" ? duration : parse(duration);
  if (Number.isNaN(value)) {
    const remedy = `give milliseconds, or a number and a unit from ms to weeks, as in "7d" or "26 hours"`;
    throw new Failure("invalid-option", `${duration} is no duration; ${remedy}`);
  }
  return Math.min(Math.max(Math.ceil(value), 0), Number.MAX_SAFE_INTEGER);
}

export function optionalMillis(duration: Duration | undefined): number | undefined {
  return duration === undefined ? undefined : millis(duration);
}

/** Returns milliseconds from 1970. Only ISO 8601 is read as a date, since `Date.parse` guesses at any other text. */
export function instant(time: Date | number | string): number {
  const isDate = typeof time === "string" && /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d|$)/.test(time);
  const value = isDate ? Date.parse(time) : Number(time);
  const isBlank = builtEdition > 1 && onlyConvertsToNumber(time);
  if (Number.isNaN(value) || isBlank) {
    const remedy = `give a Date, milliseconds from 1970, or text such as "2030-01-31T09:00:00Z"`;
    throw new Failure("invalid-option", `${isBlank ? JSON.stringify(time) : time} is no time; ${remedy}`);
  }
  return millis(value);
}

/** `Number` makes a time in 1970 of these. A step makes `null` of an invalid `Date`. */
function onlyConvertsToNumber(time: unknown): boolean {
  if (typeof time === "string") return time.trim() === "";
  return time === null || typeof time === "boolean" || Array.isArray(time);
}

/** Months and years are no units, because their length varies. Only a lone term may be negative. */
function parse(text: string): number {
  let sum = text === "" || /^-.*[a-df-z] ?[\d.]/.test(text) ? Number.NaN : 0;
  const rest = String(text).replace(TERM, (_, number: string, unit: string) => {
    const lengths: Record<string, number> = Object.hasOwn(SYMBOLS, unit) ? SYMBOLS : WORDS;
    sum += Number(number) * Number(lengths[unit] ?? lengths[unit.replace(/s$/, "")]);
    return "";
  });
  // 1.1 * 1000 is a hair over 1100, which must not round up.
  return rest === "" ? Number(sum.toFixed(6)) : Number.NaN;
}
