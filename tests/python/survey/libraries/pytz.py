from datetime import datetime

import pytz


def case_zones():
    noon = pytz.timezone("America/New_York").localize(datetime(2027, 7, 4, 12))
    return str(noon.astimezone(pytz.timezone("Asia/Kolkata"))), len(pytz.all_timezones), pytz.country_timezones["nz"]
