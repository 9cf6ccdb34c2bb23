"""Carries failures to and from the host."""

import json
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ._bindings import Err, native, wire
from ._failure import Failure, optional_millis
from ._json import Unfit, encode
from ._vendor import vendor_failure

T = TypeVar("T")

_PLUMBING = ("stepwell/", "/0/stepwell_", "asyncio/", "<frozen ")
_AGENT_LOOP = ("pydantic_ai/", "pydantic_graph/")

# The build sets this if the project has its dependencies in requirements.txt.
lists_in_requirements = False


def from_host(failure: wire.Failure | native.Failure) -> Failure:
    extra = json.loads(failure.extra or "{}")
    delay = extra.get("retry_after_ms")
    error = Failure(
        failure.code,
        failure.message,
        retryable=failure.retryable,
        retry_after=None if delay is None else delay / 1000,
        details=extra.get("details"),
    )
    error.stack = extra.get("stack")
    return error


def ask(call: Callable[..., T], *arguments: Any) -> T:
    """Calls the host, and raises its refusal as a `Failure`."""
    try:
        return call(*arguments)
    except Err as refusal:
        failure = from_host(refusal.value)
    raise failure


def text(value: object) -> str:
    """The bindings trap on anything but a string that UTF-8 can hold."""
    if not isinstance(value, str):
        raise TypeError(f"a name must be a string, not {value!r}")
    return value.encode(errors="backslashreplace").decode()


def unfit_event(event: native.Event, unfit: Unfit) -> str:
    return f"event {event.id} of type {event.event_type!r} does not fit the handler's type: {unfit}"


def is_cancel(failure: native.Failure) -> bool:
    """A body, a worker or another run may use the same code for a failure of its own."""
    return failure.code == "cancelled" and failure.message.startswith("the run was cancelled")


def from_body(error: BaseException, edition: int) -> wire.Failure:
    failure = known_failure(error) if edition > 1 else _wrapped_failure(error)
    return _to_host(failure or Failure("error", describe(error), retryable=True), error)


def known_failure(error: BaseException) -> Failure | None:
    return _wrapped_failure(error) or vendor_failure(error)


def _wrapped_failure(error: BaseException) -> Failure | None:
    """A client library wraps the failure of a request in an error of its own."""
    return next(filter(None, map(_deliberate, _causes(error))), None)


def from_handler(error: BaseException) -> wire.Failure:
    return _to_host(_deliberate(error) or Failure("bug", describe(error)), error)


def _deliberate(error: BaseException) -> Failure | None:
    """A task group wraps the failures of its tasks."""
    if isinstance(error, BaseExceptionGroup):
        failures = [_deliberate(inner) for inner in error.exceptions]
        return failures[0] if all(failures) else None
    return error if isinstance(error, Failure) else None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__


def _to_host(failure: Failure, raised: BaseException) -> wire.Failure:
    extra: dict[str, Any] = {"stack": failure.stack or stack(raised)}
    try:
        more = {"details": failure.details, "retry_after_ms": optional_millis(failure.retry_after)}
        encoded = encode("the failure's details", extra | more)
    except Failure as unfit:
        encoded = json.dumps(extra | {"details": unfit.message})
    return wire.Failure(text(str(failure.code)), text(str(failure.message)), bool(failure.retryable), encoded)


def describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe, error.exceptions))
    words = ": ".join(filter(None, [type(error).__name__, str(error)]))
    if isinstance(error, ModuleNotFoundError):
        if error.name in sys.stdlib_module_names:
            return f"{words}; a handler's Python lacks this standard module, so use a package that does without it"
        place = "in requirements.txt" if lists_in_requirements else "under `dependencies` in pyproject.toml"
        return f"{words}; list its package {place}"
    return words


def stack(error: BaseException) -> str:
    """A traceback without the frames of the SDK and the event loop."""
    whole = traceback.TracebackException.from_exception(error)
    parts = [whole]
    for part in parts:
        frames = [frame for frame in part.stack if not frame.filename.removeprefix("/python/").startswith(_PLUMBING)]
        # Pydantic AI has forty frames above a tool's, which would push that one past a stack's limit of 16 KiB.
        part.stack[:] = [frame for frame in frames[:-1] if not frame.filename.startswith(_AGENT_LOOP)] + frames[-1:]
        parts += filter(None, [part.__cause__, part.__context__, *(part.exceptions or [])])
    return text("".join(whole.format()).rstrip())
