from datetime import datetime

from dateutil import parser, relativedelta, rrule, tz


def case_dates():
    start = parser.parse("January 31, 2027 9:30pm").replace(tzinfo=tz.gettz("Europe/Berlin"))
    fridays = rrule.rrulestr("FREQ=MONTHLY;BYDAY=-1FR;COUNT=3", dtstart=datetime(2027, 1, 1))
    return [str(day) for day in (start, start + relativedelta.relativedelta(months=5), *fridays)]
