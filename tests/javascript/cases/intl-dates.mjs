// Dates, times and zones. Node.js is the oracle, but `expected` has what differs among its releases.

import { thrown } from "./support/thrown.mjs";

const WINTER = new Date("2024-01-05T14:07:09.045Z");
const SUMMER = new Date("2023-07-20T03:30:00Z");
const LOCALES = ["en-US", "en-GB", "en-CA", "sv-SE", "de-DE", "fr-FR", "pt-BR", "ja-JP", "zh-CN", "ru-RU"];
const everywhere = (options) => LOCALES.map((locale) => WINTER.toLocaleString(locale, { timeZone: "UTC", ...options }));
const zoneName = (timeZone, timeZoneName, date, locale = "en-US") =>
  new Intl.DateTimeFormat(locale, { timeZone, timeZoneName }).formatToParts(date).at(-1).value;

export const cases = {
  "the defaults": () => [WINTER.toLocaleString(), WINTER.toLocaleDateString(), WINTER.toLocaleTimeString()],
  "each locale's default": () => everywhere({}),
  "two digits": () =>
    everywhere({ year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit" }),
  "named months": () => everywhere({ year: "numeric", month: "long", day: "numeric" }),
  "a month alone": () => [...everywhere({ month: "long" }), WINTER.toLocaleString("default", { month: "short" })],
  weekdays: () =>
    ["en-US", "de-DE", "fr-FR"].map((tag) =>
      WINTER.toLocaleDateString(tag, { weekday: "long", month: "long", day: "numeric" }),
    ),
  styles: () =>
    ["full", "long", "medium", "short"].map((style) =>
      ["en-US", "de-DE", "ja-JP"].map((locale) =>
        WINTER.toLocaleString(locale, { dateStyle: style, timeStyle: style, timeZone: "America/New_York" }),
      ),
    ),
  "hour cycles": () =>
    ["h11", "h12", "h23", "h24"].map((hourCycle) => [
      new Date(0).toLocaleTimeString("en-US", { hourCycle }),
      new Date(0).toLocaleTimeString(`en-US-u-hc-${hourCycle}`, { timeStyle: "short" }),
    ]),
  "a Korean time": () => new Date(13 * 3600_000).toLocaleTimeString("ko"),
  "hour12 at midnight": () => [
    new Date(0).toLocaleTimeString("en-US", { hour12: false }),
    new Date(0).toLocaleTimeString("en-GB", { hour12: true }),
  ],
  "fractions, eras and periods": () => [
    WINTER.toLocaleTimeString("de", { minute: "2-digit", second: "2-digit", fractionalSecondDigits: 2 }),
    new Date("-000043-03-15").toLocaleDateString("en", { era: "short", year: "numeric" }),
    WINTER.toLocaleTimeString("en", { hour: "numeric", dayPeriod: "long" }),
  ],
  "named zones": () =>
    ["Asia/Kolkata", "europe/london", "Australia/Lord_Howe", "US/Pacific", "Etc/GMT+5"].map((timeZone) =>
      [WINTER, SUMMER, new Date("1960-06-01")].map((date) => date.toLocaleString("sv-SE", { timeZone })),
    ),
  "the moment that clocks change": () =>
    [-1, 0].map((shift) =>
      new Date(Date.parse("2024-03-10T07:00Z") + shift).toLocaleString("sv-SE", { timeZone: "America/New_York" }),
    ),
  "the ends of time": () =>
    [8.64e15, -8.64e15].map((time) => new Date(time).toLocaleString("en-US", { timeZone: "America/New_York" })),
  "zone names": () =>
    ["short", "long", "shortOffset", "longOffset", "shortGeneric", "longGeneric"].map((style) =>
      ["America/Los_Angeles", "America/Phoenix", "Europe/Berlin", "Asia/Kolkata"].map((zone) =>
        zoneName(zone, style, SUMMER),
      ),
    ),
  "Irish summer time": () => [WINTER, SUMMER].map((date) => zoneName("Europe/Dublin", "long", date)),
  "a zone whose rules are newer than its name": () => zoneName("America/Vancouver", "short", new Date("2028-01-15")),
  "a fixed offset": () => WINTER.toLocaleTimeString("en-GB", { timeZone: "-0330", timeZoneName: "short" }),
  "parts, as date libraries read them": () => {
    const fields = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit" };
    return new Intl.DateTimeFormat("en-US", { ...fields, era: "short", hourCycle: "h23", timeZone: "Asia/Tokyo" })
      .formatToParts(WINTER)
      .filter(({ type }) => type !== "literal");
  },
  "the Persian calendar": () =>
    ["2024-03-19", "2024-03-20", "2025-03-20"].map((day) => new Date(day).toLocaleDateString("fa")),
  "resolved options": () => [
    Intl.DateTimeFormat().resolvedOptions(),
    new Intl.DateTimeFormat("de", {
      timeZone: "etc/utc",
      month: "long",
      hour: "2-digit",
      minute: "2-digit",
    }).resolvedOptions(),
  ],
  "bad input": () => [
    new Date(Number.NaN).toLocaleString(),
    thrown(() => new Intl.DateTimeFormat().format(Number.NaN)),
    thrown(() => WINTER.toLocaleString("en", { timeZone: "Mars/Olympus" })),
    thrown(() => WINTER.toLocaleString("en", { month: "full" })),
    thrown(() => WINTER.toLocaleString("en", { dateStyle: "long", hour: "numeric" })),
    thrown(() => WINTER.toLocaleDateString("en", { timeStyle: "long" })),
  ],
  "relative times": () =>
    ["en", "de", "ru"].map((locale) =>
      ["always", "auto"].map((numeric) =>
        [-1, -0, 2, 5, 1234.5].map((days) => new Intl.RelativeTimeFormat(locale, { numeric }).format(days, "days")),
      ),
    ),
  "parts of a relative time": () => new Intl.RelativeTimeFormat("en", { style: "short" }).formatToParts(-1500, "hour"),
};

export const expected = {
  "hour12 at midnight": ["00:00:00", "12:00:00 am"],
  "a Korean time": "오후 1:00:00",
  "a zone whose rules are newer than its name": "GMT-7",
  "a fixed offset": "10:37:09 GMT-3:30",
};
