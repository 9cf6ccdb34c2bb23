"""Turns what a function returns or raises into an answer for the host."""

import json
import math
import re
import sys
import traceback
from datetime import timedelta
from typing import Any, NamedTuple

from .._connection import StepwellError

# The host's limits. It cuts a longer message or stack too.
_RESULT_BYTES = 1 << 20
_TEXT_CHARACTERS = 16 << 10
_USE_A_BLOB = "store the data with `task.put_blob`, and return its handle"
# As in a step's body, a blob's refusal keeps its code, and only a full quota is worth a retry.
_BLOB_REFUSALS = {"blob-not-found", "forbidden", "invalid-range", "quota-exceeded", "too-large"}


class TaskFailure(Exception):
    """Fails the call with this code. Any other exception has the code `error`, and is retried.

    It is `retryable` by default only with `retry_after_ms`, which replaces the back-off.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retryable: bool | None = None,
        retry_after_ms: int | None = None,
        details: Any = None,
    ) -> None:
        super().__init__(code, message)
        self.code, self.message, self.retry_after_ms, self.details = code, message, retry_after_ms, details
        self.retryable = retry_after_ms is not None if retryable is None else retryable

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Outcome(NamedTuple):
    is_result: bool
    json: bytes
    """The result, or the failure as the host takes it."""


def returned(result: object) -> Outcome:
    try:
        encoded = _encode(result)
    except Exception as error:
        remedy = f"return dicts, lists, strings and finite numbers, or {_USE_A_BLOB}"
        return failed("invalid-json", f"the task's result cannot be JSON: {error}; {remedy}")
    if len(encoded) > _RESULT_BYTES:
        message = f"the task's result has {len(encoded)} bytes, and the limit is {_RESULT_BYTES}; {_USE_A_BLOB}"
        return failed("too-large", message)
    return Outcome(True, encoded)


def raised(error: BaseException) -> Outcome:
    try:
        failure = _deliberate(error) or TaskFailure("error", _describe(error), retryable=True)
        more = {"stack": _stack(error), "details": _details(failure), "retry_after_ms": _delay(failure)}
        return failed(str(failure.code), str(failure.message), bool(failure.retryable), **more)
    except Exception as flaw:
        message = f"{type(error).__name__}, whose description raised {type(flaw).__name__}"
        return failed("error", message, retryable=True)


def failed(code: str, message: str, retryable: bool = False, **more: object) -> Outcome:
    failure = {"code": _text(code), "message": _text(message), "retryable": retryable}
    return Outcome(False, _encode(failure | {key: value for key, value in more.items() if value is not None}))


def in_words(outcome: Outcome) -> str:
    """Describes a failure for the log. Its texts may come from a task's input, so they must not steer a terminal."""
    failure = json.loads(outcome.json)
    text = f"{failure['code']}: {failure['message']}\n{failure.get('stack', '')}".rstrip()
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def interrupted() -> Outcome:
    return failed("interrupted", "the worker stopped before the task had ended", retryable=True)


def _deliberate(error: BaseException | None) -> TaskFailure | None:
    """Looks through task groups and causes. Code that a handler shares may raise the SDK's `Failure`."""
    sdk_failure: Any = getattr(sys.modules.get("stepwell"), "Failure", ())
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        if isinstance(error, BaseExceptionGroup):
            failures = [_deliberate(inner) for inner in error.exceptions]
            return failures[0] if all(failures) else None
        if isinstance(error, StepwellError) and error.code in _BLOB_REFUSALS:
            return TaskFailure(error.code, error.message, retryable=error.code == "quota-exceeded")
        if isinstance(error, TaskFailure):
            return error
        if isinstance(error, sdk_failure):
            failure: Any = error
            return TaskFailure(
                failure.code,
                failure.message,
                retryable=failure.retryable,
                retry_after_ms=_millis(failure.retry_after),
                details=failure.details,
            )
        seen.append(error)
        error = error.__cause__
    return None


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_describe, error.exceptions))
    return ": ".join(filter(None, [type(error).__name__, str(error)]))


def _stack(error: BaseException) -> str:
    """Leaves out the worker's own frames. A long traceback loses its start, since its end has the cause."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return _text("".join(traceback.format_exception(type(error), error, frames)).rstrip()[-_TEXT_CHARACTERS // 2 :])


def _details(failure: TaskFailure) -> object:
    try:
        size = len(_encode(failure.details))
    except Exception as error:
        return f"the failure's details cannot be JSON: {error}"
    return failure.details if size <= _RESULT_BYTES // 2 else f"the failure's details are too large: {size} bytes"


def _delay(failure: TaskFailure) -> int | None:
    """The host takes only a whole number from 0."""
    return None if failure.retry_after_ms is None else math.ceil(min(max(failure.retry_after_ms, 0), 2**53))


def _millis(duration: float | timedelta | None) -> int | None:
    if duration is None:
        return None
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    # 1.1 * 1000 is a hair over 1100, which must not round up.
    return math.ceil(round(min(max(seconds * 1000, 0), 2**53), 3))


def _text(text: str) -> str:
    """The host refuses a lone surrogate in a message."""
    cut = text if len(text) <= _TEXT_CHARACTERS else text[:_TEXT_CHARACTERS] + "…"
    return cut.encode(errors="backslashreplace").decode()


def _encode(value: object) -> bytes:
    # A lone surrogate becomes its JSON escape.
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")
