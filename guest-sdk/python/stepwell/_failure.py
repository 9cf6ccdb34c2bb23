import math
from datetime import timedelta
from typing import Any

Duration = float | timedelta
"""A number counts seconds, as in asyncio."""

_LONGEST_MS = 2**63 - 1


class Failure(Exception):
    """From a step's body it fails the step, and from the handler it fails the run.

    An operation that fails raises one too, whatever its body raised, so that live code gets just what
    replay will. It is `retryable` by default only with `retry_after`, which replaces the step's back-off.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retryable: bool | None = None,
        retry_after: Duration | None = None,
        details: Any = None,
    ) -> None:
        super().__init__(code, message)
        self.code, self.message, self.retry_after, self.details = code, message, retry_after, details
        self.retryable = retry_after is not None if retryable is None else retryable
        self.stack: str | None = None
        """Where a body failed, as the journal has it."""

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def millis(duration: Duration) -> int:
    """Rounds up, so that no wait is shorter than was asked. A time that has passed is 0."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or math.isnan(seconds):
        raise Failure("invalid-option", f"{duration!r} is no duration; give seconds or a timedelta")
    # 1.1 * 1000 is a hair over 1100, which must not round up.
    return math.ceil(round(min(max(seconds * 1000, 0), _LONGEST_MS), 3))


def optional_millis(duration: Duration | None) -> int | None:
    return None if duration is None else millis(duration)
