import { addBusinessDays, differenceInCalendarMonths, format, formatDistance, intlFormat, parse } from "date-fns";
import { de } from "date-fns/locale";

const day = new Date("2024-02-28T13:05:00Z");

export const cases = {
  arithmetic: () => [addBusinessDays(day, 4), differenceInCalendarMonths(day, parse("31/12/22", "dd/MM/yy", day))],
  formats: () => [
    format(day, "PPPPp", { locale: de }),
    formatDistance(day, 0),
    intlFormat(day, { dateStyle: "long" }, { locale: "fr" }),
  ],
};
