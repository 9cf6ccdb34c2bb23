// Writes a time by one of CLDR's patterns, such as "MMM d, y 'at' h:mm a".

import { dateOf } from "./calendars.ts";
import { row } from "./data.ts";
import { localDigits } from "./numbering.ts";
import { literal, type Part } from "./parts.ts";
import { genericName, offsetName, specificName } from "./zone-names.ts";
import { offsetAt } from "./zones.ts";

const DAY_MS = 86_400_000;

const LETTERS = {
  era: "G",
  year: "y",
  month: "ML",
  weekday: "Ec",
  day: "d",
  dayPeriod: "aB",
  hour: "hHkK",
  minute: "m",
  second: "s",
  fractionalSecond: "S",
  timeZoneName: "zOv",
};

const TYPES = new Map(
  Object.entries(LETTERS).flatMap(([type, letters]) => [...letters].map((letter) => [letter, type])),
);

/** Splits a pattern into literals and fields. A field's value is its run of letters. */
export function parsePattern(pattern: string): Part[] {
  const tokens = pattern.match(/([a-zA-Z])\1*|(?:'[^']*'|[^a-zA-Z'])+/g) ?? [];
  return tokens.map((token) => {
    const type = TYPES.get(token[0] as string);
    if (type) return { type, value: token };
    return literal(token.includes("'") ? token.replace(/''?/g, (quotes) => quotes.slice(1)) : token);
  });
}

export interface DateSettings {
  locale: string;
  calendar: string;
  numberingSystem: string;
  timeZone: string;
  pattern: Part[];
}

export function writeDate(settings: DateSettings, time: number): Part[] {
  const { locale, calendar, numberingSystem, timeZone, pattern } = settings;
  const offset = offsetAt(timeZone, time);
  const local = time + offset.seconds * 1000;
  const days = Math.floor(local / DAY_MS);
  const date = dateOf(calendar, days);
  const milliseconds = local - days * DAY_MS;
  const hour = Math.floor(milliseconds / 3_600_000);
  const minute = Math.floor(milliseconds / 60_000) % 60;
  const second = Math.floor(milliseconds / 1000) % 60;

  const number = (value: number, width: number) => localDigits(`${value}`.padStart(width, "0"), numberingSystem);
  const name = (key: string, width: number, index: number) =>
    row<string[]>(locale, key + Math.max(width - 3, 0))[index] as string;

  /** A period such as "in the morning". It is "noon" if the time, as far as it is shown, is exactly twelve. */
  const period = (width: number) => {
    const periods = row<number[]>(locale, "periods");
    const shows = (type: string) => pattern.some((part) => part.type === type);
    const noon = hour === 12 && !(minute && shows("minute")) && !(second && shows("second"));
    const named = (index: number) => name("B", width, periods[index] ?? -1);
    return (noon ? named(24) : undefined) ?? named(hour) ?? name("a", width, hour < 12 ? 0 : 1);
  };

  const field = (letter: string, width: number): string => {
    switch (letter) {
      case "y":
        return number(width === 2 ? date.year % 100 : date.year, width);
      case "M":
      case "L":
        return width < 3 ? number(date.month + 1, width) : name(`${calendar}/${letter}`, width, date.month);
      case "d":
        return number(date.day, width);
      case "h":
        return number(hour % 12 || 12, width);
      case "H":
        return number(hour, width);
      case "K":
        return number(hour % 12, width);
      case "k":
        return number(hour || 24, width);
      case "m":
        return number(minute, width);
      case "s":
        return number(second, width);
      case "S":
        return number(Math.floor((milliseconds % 1000) / 10 ** (3 - width)), width);
      case "a":
        return name("a", width, hour < 12 ? 0 : 1);
      case "B":
        return period(width);
      case "E":
      case "c":
        return name(letter, width, ((days % 7) + 11) % 7);
      case "G":
        return name(`${calendar}/G`, width, date.era);
      default: {
        const lookUp = letter === "z" ? specificName : letter === "v" ? genericName : undefined;
        const long = width === 4;
        return lookUp?.(locale, timeZone, time, long) ?? offsetName(locale, numberingSystem, offset, long);
      }
    }
  };
  return pattern.map(({ type, value }) => ({
    type,
    value: type === "literal" ? value : field(value[0] as string, value.length),
  }));
}
