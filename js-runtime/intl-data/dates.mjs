// The rows for calendars and relative times.

import { forms, languageOf, main, parentOf, read, regionOf, supplemental, truncate } from "./cldr.mjs";
import { candidates } from "./skeletons.mjs";

const STYLES = ["full", "long", "medium", "short"];
const WIDTHS = ["abbreviated", "wide", "narrow"];

const { timeData } = supplemental("timeData");
const { calendarPreferenceData } = supplemental("calendarPreferenceData");
const { dayPeriodRuleSet } = supplemental("dayPeriods");

/** @param {string | {_value: string}} pattern */
const plain = (pattern) => (typeof pattern === "string" ? pattern : pattern._value);

/**
 * The name of each hour's part of the day, such as `morning1`.
 * @param {string} locale
 * @returns {string[]}
 */
function periodsOf(locale) {
  const rules = dayPeriodRuleSet[locale];
  if (!rules) return locale ? periodsOf(truncate(locale)) : [];
  const hours = Array(24).fill("");
  for (const [name, { _from, _before }] of Object.entries(rules)) {
    if (!_from) continue;
    const [from, before] = [_from, _before].map((time) => Number.parseInt(time, 10));
    for (let hour = from; hour < (before > from ? before : before + 24); hour++) hours[hour % 24] = name;
  }
  return rules.noon ? [...hours, "noon"] : hours;
}

/**
 * The Persian or Buddhist calendar. Their packages are of older releases, so today's generic calendar supplies the times
 * and the skeletons that are newer. The Buddhist era comes before the year.
 * @param {string} locale
 * @param {string} name
 */
function otherCalendar(locale, name) {
  const calendar = main(`cal-${name}`, locale, `ca-${name}`).dates.calendars[name];
  const formats = calendar.dateTimeFormats.availableFormats;
  const { generic } = main("dates", locale, "ca-generic").dates.calendars;
  for (const [key, pattern] of Object.entries(generic.dateTimeFormats.availableFormats)) {
    if (!(key in formats) || /[hHm]/.test(key))
      formats[key] = name === "buddhist" ? pattern.replace(/y G+/, "G y") : pattern;
  }
  return calendar;
}

/**
 * Orders skeletons as ICU meets them: the locale's own, then its parent's, and so on.
 * @param {string} locale
 * @param {Record<string, string>} formats
 */
function inLookupOrder(locale, formats) {
  const ancestors = [];
  for (let ancestor = locale; ancestor; ) {
    ancestor = parentOf(ancestor);
    ancestors.push(main("dates", ancestor || "und", "ca-gregorian").dates.calendars.gregorian.dateTimeFormats);
  }
  const depth = (/** @type {string} */ key) =>
    [...ancestors, {}].findIndex((ancestor) => ancestor.availableFormats?.[key] !== formats[key]);
  const keys = Object.keys(formats).sort();
  return keys.sort((a, b) => depth(a) - depth(b)).map((key) => [key, formats[key]]);
}

/**
 * @param {import("./cldr.mjs").Rows} rows
 * @param {string} locale
 */
export function addDates(rows, locale) {
  const region = regionOf(locale);
  const hours = timeData[`${languageOf(locale)}-${region}`] ?? timeData[region] ?? timeData["001"];
  rows.set("hc", { h: "h12", H: "h23", K: "h11", k: "h24" }[/** @type {"h"} */ (hours._preferred)]);
  const preferred = calendarPreferenceData[region]?.[0] ?? "gregorian";
  rows.set("ca", preferred.replace("gregorian", "gregory"));

  const { gregorian } = main("dates", locale, "ca-gregorian").dates.calendars;
  const { fields } = main("dates", locale, "dateFields").dates;
  const calendars = { gregory: gregorian };
  if (["fa", "th"].includes(languageOf(locale)))
    Object.assign(calendars, { [preferred]: otherCalendar(locale, preferred) });
  for (const [name, calendar] of Object.entries(calendars)) {
    const [date, time] = [calendar.dateFormats, gregorian.timeFormats].map((all) =>
      STYLES.map((key) => plain(all[key])),
    );
    const { availableFormats, appendItems } = calendar.dateTimeFormats;
    // The package gives Mali a comma that ICU does not have.
    const joined = { ...gregorian["dateTimeFormats-atTime"].standard, ...(locale === "fr-ML" && { short: "{1} {0}" }) };
    rows.set(`${name}/styles`, { date, time, both: STYLES.map((key) => joined[key]) });
    rows.set(`${name}/skeletons`, candidates([...time, ...date], inLookupOrder(locale, availableFormats)));
    const items = "Era Year Month Day-Of-Week Day Dayperiod Hour Minute Second Fraction Timezone".split(" ");
    const names = "era year month weekday day dayperiod hour minute second fraction zone".split(" ");
    const append = items.map((item, field) =>
      (appendItems[item] ?? "{0} ├{2}: {1}┤").replace("{2}", `'${fields[names[field]]?.displayName ?? "F14"}'`),
    );
    rows.set(`${name}/append`, append);
    const eras = ["eraAbbr", "eraNames", "eraNarrow"].map((width) => calendar.eras[width]);
    for (const [index, width] of WIDTHS.entries()) {
      rows.set(`${name}/G${index}`, [eras[index][0], eras[index][1] ?? eras[index][0]]);
      rows.set(`${name}/M${index}`, Object.values(calendar.months.format[width]));
      rows.set(`${name}/L${index}`, Object.values(calendar.months["stand-alone"][width]));
    }
  }

  for (const [index, width] of WIDTHS.entries()) {
    const periods = gregorian.dayPeriods.format[width];
    rows.set(`E${index}`, Object.values(gregorian.days.format[width]));
    rows.set(`c${index}`, Object.values(gregorian.days["stand-alone"][width]));
    rows.set(`a${index}`, [periods.am, periods.pm]);
    const used = [...new Set(periodsOf(locale))];
    rows.set(
      `B${index}`,
      used.map((name) => periods[name]),
    );
    rows.set(
      "periods",
      periodsOf(locale).map((name) => used.indexOf(name)),
    );
  }

  for (const unit of ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]) {
    for (const [index, suffix] of ["", "-short", "-narrow"].entries()) {
      const field = fields[unit + suffix];
      const words = Object.entries(field).filter(([key]) => key.startsWith("relative-type-"));
      rows.set(`r${index}/${unit}`, [
        forms(field["relativeTime-type-past"], "relativeTimePattern"),
        forms(field["relativeTime-type-future"], "relativeTimePattern"),
        Object.fromEntries(words.map(([key, word]) => [key.slice("relative-type-".length), word])),
      ]);
    }
  }
}

/** @param {import("./cldr.mjs").Rows} rows */
export function addCommonDates(rows) {
  const { firstDay, minDays, weekendStart, weekendEnd } = supplemental("weekData").weekData;
  const days = ["", "mon", "tue", "wed", "thu", "fri", "sat", "sun"];
  for (const region of Object.keys({ ...firstDay, ...minDays, ...weekendStart, ...weekendEnd })) {
    const [first, start, end] = [firstDay, weekendStart, weekendEnd].map((all) =>
      days.indexOf(all[region] ?? all["001"]),
    );
    const minimalDays = Number(minDays[region] ?? minDays["001"]);
    rows.set(`week/${region}`, { firstDay: first, weekend: [...new Set([start, end])], minimalDays });
  }
  const scripts = Object.entries(read("core/scriptMetadata").scriptMetadata);
  rows.set(
    "rtl",
    scripts.filter(([, { rtl }]) => rtl === "YES").map(([script]) => script),
  );
}
