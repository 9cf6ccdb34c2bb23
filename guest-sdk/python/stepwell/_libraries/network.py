"""What the adapters of all HTTP clients share: timeouts, and errors of the client's own types."""

from typing import Any

from .._failure import Failure, optional_millis

# A body up to this size fits a socket's buffer, so writing it takes no time.
_BUFFERED_BYTES = 16 * 1024


def timeouts(connect: float | None, write: float | None, read: float | None, body: bytes) -> dict[str, int | None]:
    """The host has one limit for writing a request and waiting for its reply."""
    if len(body) <= _BUFFERED_BYTES:
        write = 0
    return {
        "connect_timeout_ms": optional_millis(connect),
        "reply_timeout_ms": None if read is None or write is None else optional_millis(write + read),
    }


def cause_of(failure: Failure) -> str:
    """The cause that the host gives, or else the failure's code."""
    return str((failure.details or {}).get("cause", failure.code))


def also_a_failure(kind: type[Exception]) -> Any:
    """Returns a subclass that is made from a `Failure`, and is one."""

    def initialise(self: Any, failure: Failure) -> None:
        Failure.__init__(self, failure.code, failure.message, retryable=failure.retryable, details=failure.details)
        # The `request` of an error of httpx reads this.
        self._request = None

    members = {"__init__": initialise, "__str__": Failure.__str__, "__module__": kind.__module__}
    return type(kind.__name__, (kind, Failure), members)
