"""The extended types that are written as one string."""

import base64
import ipaddress
import re
from datetime import timedelta
from pathlib import PurePath
from typing import Any

BINARY = (bytes, bytearray)
PRINTED = (
    PurePath,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)
"""Each of these is made from its own `str`."""
ALL = (timedelta, *BINARY, *PRINTED)

_DURATION = re.compile(r"(-?)P(?=.)(?:(\d+)W)?(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?")


def write(value: Any) -> str:
    if isinstance(value, timedelta):
        return _write_duration(value)
    return base64.b64encode(value).decode() if isinstance(value, BINARY) else str(value)


def read(kind: Any, value: Any) -> Any:
    if issubclass(kind, timedelta) and type(value) in (int, float):
        return kind(seconds=value)
    if not isinstance(value, str):
        raise TypeError(f"it is {value!r:.100}")
    if issubclass(kind, timedelta):
        return _read_duration(value)
    if not issubclass(kind, BINARY):
        return kind(value)
    try:
        return kind(base64.b64decode(value, validate=True))
    except ValueError:
        raise ValueError(f"it is {value!r:.100}, which is not base64") from None


def _write_duration(duration: timedelta) -> str:
    """ISO 8601, as pydantic writes it. A float of seconds would lose the microseconds of a long duration."""
    size = abs(duration)
    seconds = f"{size.seconds % 60}.{size.microseconds:06}".rstrip("0").rstrip(".")
    parts = {"H": str(size.seconds // 3600), "M": str(size.seconds // 60 % 60), "S": seconds}
    time = "".join(count + unit for unit, count in parts.items() if count != "0")
    days = f"{size.days}D" if size.days else ""
    return f"{'-' if duration.days < 0 else ''}P{days}{time and 'T'}{time}" if size else "PT0S"


def _read_duration(text: str) -> timedelta:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError(f'it is {text!r:.100}; give seconds, or ISO 8601 with no years or months, as in "P1DT2H30M"')
    sign, *counts, seconds = found.groups("0")
    weeks, days, hours, minutes = map(int, counts)
    whole, _, fraction = seconds.partition(".")
    microseconds = float(f"{fraction[:6]:0<6}.{fraction[6:]}")
    size = timedelta(days, int(whole), microseconds, minutes=minutes, hours=hours, weeks=weeks)
    return -size if sign else size
