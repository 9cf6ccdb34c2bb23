"""Whether and when a reply with a bad status is worth another attempt."""

import re
import time
from email.utils import parsedate_to_datetime


def is_retryable(status: int) -> bool:
    return status >= 500 or status in (408, 425, 429)


def retry_delay(text: str) -> float | None:
    """Reads `Retry-After`: a date, or seconds. The standard has only whole seconds, but servers send fractions too."""
    try:
        return float(text) if re.fullmatch("[0-9.]+", text) else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
