import { DateTime, Duration } from "luxon";

const start = () => DateTime.fromISO("2024-03-09T12:00", { zone: "America/New_York" });

export const cases = {
  "time zones": () => [
    start().plus({ days: 1 }).toISO(),
    start().setZone("Asia/Kolkata").toFormat("ccc d LLL HH:mm ZZ"),
  ],
  locales: () => [
    start().setLocale("de").toLocaleString(DateTime.DATE_HUGE),
    start().setLocale("fr").toFormat("cccc d LLLL"),
    start()
      .setLocale("es")
      .toRelative({ base: start().plus({ days: 3 }) }),
    start().offsetNameShort,
  ],
  "a duration in words": () => Duration.fromObject({ hours: 2, minutes: 5 }, { locale: "en" }).toHuman(),
};
