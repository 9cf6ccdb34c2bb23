import { bestPattern } from "stepwell:engine/intl";
import { cache, fill, optionalRow, row } from "./data.ts";
import { type DateSettings, parsePattern, writeDate } from "./date-writer.ts";
import { readNumberingSystem, type Symbols, systemRow } from "./numbering.ts";
import { choice, defined, flag, integer, keyword, type Options, refuse, text, toOptions } from "./options.ts";
import { join, type Part } from "./parts.ts";
import { Resolved } from "./tags.ts";
import { canonicalZone } from "./zones.ts";

const STYLES = ["full", "long", "medium", "short"];
const HOUR_LETTERS: Record<string, string> = { h11: "K", h12: "h", h23: "H", h24: "k" };
export const HOUR_CYCLES = Object.keys(HOUR_LETTERS);

const numeric = (letter: string) => ({ numeric: letter, "2-digit": letter + letter });
const named = (letter: string) => ({ short: letter.repeat(3), long: letter.repeat(4), narrow: letter.repeat(5) });

/** The letters that each value of each option adds to the skeleton. `j` stands for the letter of the hour cycle. */
const COMPONENTS = Object.entries<Record<string, string>>({
  weekday: named("E"),
  era: named("G"),
  year: numeric("y"),
  month: { ...numeric("M"), ...named("M") },
  day: numeric("d"),
  dayPeriod: { ...named("B"), short: "B" },
  hour: numeric("j"),
  minute: numeric("m"),
  second: numeric("s"),
  fractionalSecondDigits: { 1: "S", 2: "SS", 3: "SSS" },
  timeZoneName: {
    short: "z",
    long: "zzzz",
    shortOffset: "O",
    longOffset: "OOOO",
    shortGeneric: "v",
    longGeneric: "vvvv",
  },
});

/** Which fields a caller such as `toLocaleDateString` needs, and which it shows if the options name none of them. */
export interface Purpose {
  needs: RegExp;
  defaults: string;
  forbids?: string;
}

export const PURPOSES = {
  format: { needs: /[EyMdBjmsS]/, defaults: "yMd" },
  toLocaleString: { needs: /[EyMdBjmsS]/, defaults: "yMdjms" },
  toLocaleDateString: { needs: /[EyMd]/, defaults: "yMd", forbids: "timeStyle" },
  toLocaleTimeString: { needs: /[BjmsS]/, defaults: "jms", forbids: "dateStyle" },
} satisfies Record<string, Purpose>;

function readSkeleton(options: Options): string {
  let skeleton = "";
  for (const component of COMPONENTS) {
    const name = component[0];
    if (options[name] === undefined) continue;
    const letters = component[1];
    const value =
      name === "fractionalSecondDigits" ? integer(options, name, 1, 3) : choice(options, name, Object.keys(letters));
    skeleton += letters[value as string];
  }
  return skeleton;
}

function readCalendar(locale: Resolved, options: Options): string {
  const calendar = locale.setting("ca", keyword(options, "calendar"), () => true) ?? row<string>(locale.id, "ca");
  if (optionalRow(locale.id, `${calendar}/styles`)) return calendar;
  refuse(`the calendar ${calendar} in ${locale.id}`, 'Use calendar: "gregory".');
}

function readHourCycle(locale: Resolved, options: Options): string {
  const hour12 = flag(options, "hour12");
  const option = choice(options, "hourCycle", HOUR_CYCLES);
  const usual = row<string>(locale.id, "hc");
  if (hour12 === undefined) return locale.setting("hc", option, (cycle) => HOUR_CYCLES.includes(cycle)) ?? usual;
  // Only Japan's twelve-hour clock starts from 0.
  return hour12 ? (locale.id.endsWith("-JP") ? "h11" : "h12") : "h23";
}

/** A calendar's patterns for each of `STYLES`. */
type Styles = Record<"date" | "time" | "both", string[]>;

const patterns = cache<Part[]>();

export interface Settings extends DateSettings {
  resolved: Resolved;
  hourCycle: string;
  dateStyle?: string;
  timeStyle?: string;
}

export function readSettings(locales: unknown, given: unknown, purpose: Purpose): Settings {
  const options = toOptions(given);
  const resolved = new Resolved(locales, options);
  const locale = resolved.id;
  const calendar = readCalendar(resolved, options);
  const numberingSystem = readNumberingSystem(resolved, options);
  const hourCycle = readHourCycle(resolved, options);
  const zone = text(options, "timeZone");
  const timeZone = zone === undefined ? "UTC" : canonicalZone(zone);
  let skeleton = readSkeleton(options);
  choice(options, "formatMatcher", ["basic", "best fit"]);
  const dateStyle = choice(options, "dateStyle", STYLES);
  const timeStyle = choice(options, "timeStyle", STYLES);
  if (dateStyle || timeStyle) {
    const clash = [purpose.forbids, ...COMPONENTS.map(([name]) => name)].find(
      (name) => name && options[name] !== undefined,
    );
    if (clash) throw new TypeError(`Invalid option : ${clash} cannot be used here with dateStyle or timeStyle`);
  } else if (!purpose.needs.test(skeleton)) {
    skeleton += purpose.defaults;
  }

  const key = `${locale} ${calendar} ${numberingSystem} ${hourCycle} ${skeleton} ${dateStyle} ${timeStyle}`;
  const pattern = patterns(key, () => {
    const hour = HOUR_LETTERS[hourCycle] as string;
    const styles = row<Styles>(locale, `${calendar}/styles`);
    const best = (fields: string) => {
      const decimal = fields.includes("S") ? systemRow<Symbols>(locale, numberingSystem).decimal : "";
      const candidates = row<string>(locale, `${calendar}/skeletons`);
      return parsePattern(bestPattern(fields, candidates, row(locale, `${calendar}/append`), styles.both, decimal));
    };
    if (skeleton) return best(skeleton.replaceAll("j", hour));
    const date = styles.date[STYLES.indexOf(dateStyle ?? "")];
    const time = styles.time[STYLES.indexOf(timeStyle ?? "")];
    if (!time) return parsePattern(date as string);
    const whole = parsePattern(date ? fill(styles.both[STYLES.indexOf(dateStyle ?? "")] as string, time, date) : time);
    if (whole.some(({ type, value }) => type === "hour" && value[0] === hour)) return whole;
    // The style has another hour cycle than was asked for, so only its fields are of use.
    return best(join(whole.filter(({ type }) => type !== "literal" && type !== "dayPeriod")).replace(/[hHkK]/g, hour));
  });
  return { locale, calendar, numberingSystem, timeZone, pattern, resolved, hourCycle, dateStyle, timeStyle };
}

function toTime(date: unknown): number {
  const time = date === undefined ? Date.now() : Math.trunc(+(date as number));
  if (Math.abs(time) <= 8.64e15) return time;
  throw new RangeError("Invalid time value");
}

/** V8 writes a plain space for CLDR's narrow one, though not in `formatToParts`. */
export function formatDate(settings: DateSettings, time: number): string {
  return join(writeDate(settings, time)).replaceAll("\u202f", " ");
}

/** The options that would ask for the fields of a pattern. */
function componentsOf(pattern: Part[]): Options {
  const components: Options = {};
  for (const [name, letters] of COMPONENTS) {
    const run = pattern.find(({ type }) => type === name.replace("Digits", ""))?.value;
    if (!run || run[0] === "a") continue;
    const usual = run
      .replace(/[hHkK]/g, "j")
      .replaceAll("L", "M")
      .replaceAll("c", "E");
    const value =
      Object.keys(letters).find((value) => letters[value] === usual) ?? ("short" in letters ? "short" : "numeric");
    components[name] = name === "fractionalSecondDigits" ? run.length : value;
  }
  return components;
}

export class DateTimeFormat {
  readonly #settings: Settings;
  #format?: (date?: unknown) => string;

  constructor(locales?: unknown, options?: unknown) {
    this.#settings = readSettings(locales, options, PURPOSES.format);
  }

  get format(): (date?: unknown) => string {
    this.#format ??= (date) => formatDate(this.#settings, toTime(date));
    return this.#format;
  }

  formatToParts(date?: unknown): Part[] {
    return writeDate(this.#settings, toTime(date));
  }

  formatRange(): never {
    refuse("DateTimeFormat's formatRange", "Format each end with format.");
  }

  formatRangeToParts(): never {
    refuse("DateTimeFormat's formatRangeToParts", "Format each end with formatToParts.");
  }

  resolvedOptions(): Options {
    const { resolved, calendar, numberingSystem, timeZone, pattern, hourCycle, dateStyle, timeStyle } = this.#settings;
    const clock = pattern.some(({ type }) => type === "hour") && { hourCycle, hour12: hourCycle < "h2" };
    const fields = dateStyle || timeStyle ? { dateStyle, timeStyle } : componentsOf(pattern);
    return defined({ locale: resolved.tag, calendar, numberingSystem, timeZone, ...clock, ...fields });
  }
}
