// The date of a day in each calendar that is some included locale's default.

import { refuse } from "./options.ts";

export interface CalendarDate {
  era: number;
  year: number;
  /** From 0 */
  month: number;
  day: number;
}

const DAY_MS = 86_400_000;

/** The Gregorian calendar repeats itself after 400 years. */
const CYCLE_DAYS = 146_097;

function gregorian(days: number): Omit<CalendarDate, "era"> {
  // A zone's offset can take the last day that a `Date` has out of its range.
  const cycles = Math.trunc(days / CYCLE_DAYS);
  const date = new Date((days - cycles * CYCLE_DAYS) * DAY_MS);
  return { year: date.getUTCFullYear() + cycles * 400, month: date.getUTCMonth(), day: date.getUTCDate() };
}

/** The arithmetic Persian calendar has 8 leap years in 33, six months of 31 days, and then months of 30. */
function persian(days: number): CalendarDate {
  const elapsed = days + 492_268;
  const year = 1 + Math.floor((33 * elapsed + 3) / 12_053);
  const dayOfYear = elapsed - (365 * (year - 1) + Math.floor((8 * year + 21) / 33));
  const month = Math.floor(dayOfYear < 186 ? dayOfYear / 31 : (dayOfYear - 6) / 30);
  return { era: 0, year, month, day: dayOfYear - 30 * month - Math.min(month, 6) + 1 };
}

/** `days` counts from 1 January 1970. */
export function dateOf(calendar: string, days: number): CalendarDate {
  const { year, month, day } = gregorian(days);
  // Before these years ICU has Julian dates, and after them it corrects the Persian rule from a table.
  if (calendar !== "gregory" && (year < 1583 || year > 2123)) {
    refuse(`the ${calendar} calendar outside the years 1583 to 2123`, 'Use calendar: "gregory".');
  }
  if (calendar === "persian") return persian(days);
  if (calendar === "buddhist") return { era: 0, year: year + 543, month, day };
  return year > 0 ? { era: 1, year, month, day } : { era: 0, year: 1 - year, month, day };
}
