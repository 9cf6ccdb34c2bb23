from datetime import UTC, datetime

from babel import Locale, dates, numbers


def case_locales():
    time = dates.format_datetime(datetime(2027, 7, 4, 12, tzinfo=UTC), "full", dates.get_timezone("Asia/Tokyo"), "fr")
    return time, numbers.format_currency(1234.5, "EUR", locale="de_DE"), Locale.parse("pl").plural_form(22)
