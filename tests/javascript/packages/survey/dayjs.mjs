import dayjs from "dayjs";
import timezone from "dayjs/plugin/timezone.js";
import utc from "dayjs/plugin/utc.js";

dayjs.extend(utc);
dayjs.extend(timezone);

export const cases = {
  arithmetic: () => dayjs("2024-01-31T10:00:00Z").add(1, "month").endOf("week").format("dddd D MMMM YYYY HH:mm"),
  "time zones": () => [
    dayjs("2024-03-10T09:30:00Z").tz("America/Denver").format(),
    dayjs.tz("2024-10-27 12:00", "Europe/Oslo").toISOString(),
  ],
};
