"""Reads the status and the code out of the errors that HTTP clients and vendors' SDKs raise."""

import re
from collections.abc import Mapping
from typing import Any

from ._failure import Failure
from ._status import is_retryable, retry_delay

# The codes of docs/errors.md. The host and handlers act on these, so a vendor's code must not pass for one.
_OWN_CODES = """abandoned acted-after-failure at-most-once blob-not-found bug busy cancelled changed child-cancelled
    command-failed component-not-found cpu-limit crash-loop damaged deadlock diverged error exhausted expired forbidden
    handler-not-found hook-closed hook-not-found http-denied http-failed idempotency-conflict in-body interrupted
    invalid-component invalid-input invalid-json invalid-name invalid-option invalid-payload invalid-range invalid-reply
    invalid-request key-busy link-not-found mailbox-full memory-limit method-not-allowed misconfigured needs-force
    not-answered not-found not-paused not-polled nothing-pending overloaded queue-denied quota-exceeded relay-in-use
    relay-not-found resource-limit run-conflict run-ended run-limit run-not-ended run-not-failed run-not-found
    schedule-not-found secret-denied secret-not-found task-closed task-not-found throttle-not-found timeout
    token-conflict token-not-found too-deep too-large too-many-pending too-new too-slow trap unauthorized unavailable
    unreachable version-not-found version-unfit wait-closed wait-elapsed webhook-failed webhook-timeout"""
# Codes that are no vendor's: a client's own word for "the status was bad", and a bare status.
_EMPTY_CODE = r"|Unknown(Error)?|Error|(http-)?\d{3}"

# Where the well-known clients keep each part. A name is an attribute, or a key in a mapping.
_STATUSES = [
    "status_code",
    "status",
    "http_status",
    "response.status_code",
    "response.status",
    "response.ResponseMetadata.HTTPStatusCode",
]
_CODES = ["code", "body.error.code", "body.code", "response.Error.Code"]
_HEADERS = ["headers", "response.headers", "response.ResponseMetadata.HTTPHeaders"]


def vendor_failure(raised: BaseException) -> Failure | None:
    """Returns the failure for an error that carries the status of a bad reply, itself or in one of its causes."""
    try:
        return _search(raised)
    except Exception:
        # One of its properties has raised, so the error is reported as any other is.
        return None


def _search(raised: BaseException) -> Failure | None:
    chain, messages = [raised], list[str]()
    for error in chain:
        if isinstance(error, BaseExceptionGroup):
            failures = [_search(inner) for inner in error.exceptions]
            return failures[0] if all(failures) else None
        # The connection broke, and the status of a reply that had begun says nothing.
        if isinstance(error, ConnectionError | TimeoutError):
            return None
        if str(error) not in ": ".join(messages):
            messages.append(str(error))
        statuses = (_part(error, path) for path in _STATUSES)
        if status := next((int(one) for one in statuses if isinstance(one, int) and 300 <= one < 600), None):
            return _failure(error, status, ": ".join(messages) or f"the server answered {status}")
        if error.__cause__ is not None and error.__cause__ not in chain:
            chain.append(error.__cause__)
    return None


def _failure(error: BaseException, status: int, message: str) -> Failure:
    code = _code(error)
    is_usable = re.fullmatch(r"[\w.:/-]{1,100}", code or "", re.ASCII) and code not in _OWN_CODES.split()
    headers = _headers(error)
    retryable = (
        is_retryable(status)
        or "true" in (headers.get("x-should-retry"), headers.get("stripe-should-retry"))
        # Stripe answers this while an earlier attempt of the same step is still being processed.
        or code == "idempotency_key_in_use"
    )
    return Failure(
        code if code and is_usable else f"http-{status}",
        message,
        retryable=retryable,
        retry_after=retry_delay(headers.get("retry-after", "")) if retryable else None,
        details={"status": status} | ({"code": code} if code else {}),
    )


def _code(error: BaseException) -> str | None:
    codes = [_part(error, path) for path in _CODES]
    if _part(error, "body.type") == "error":
        codes.append(_part(error, "body.error.type"))
    words = (str(code) for code in codes if isinstance(code, str | int))
    return next((word for word in words if not re.fullmatch(_EMPTY_CODE, word)), None)


def _headers(error: BaseException) -> dict[str, str]:
    """A framework such as Pydantic AI may repeat a vendor's status in its own error, and leave the headers out."""
    found = (_part(source, path) for source in (error, error.__cause__) for path in _HEADERS)
    headers: Any = next(filter(None, found), {})
    return {name.lower(): str(value) for name, value in headers.items()}


def _part(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value
