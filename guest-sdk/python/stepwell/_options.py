"""The options of operations, and the JSON in which the host takes them."""

from typing import Any, Required, TypedDict

from ._errors import text
from ._failure import Duration, Failure, optional_millis
from ._json import decode, encode, encode_for_handler
from ._step import StepOptions


class CallOptions(StepOptions, total=False):
    queue: str | None
    """By default "default". It must be in the handler's `allow_queues`."""
    heartbeat: Duration | None
    """An attempt fails if its worker is silent for this long. By default 30 seconds."""


class ChildOptions(TypedDict, total=False):
    name: str | None
    """The operation's name in the journal. By default the handler's."""
    id: str | None
    """By default one is made up. An id that is taken raises the failure `run-conflict`."""
    labels: dict[str, str] | None
    budget: dict[str, float] | None
    """The child pauses once it has used more of a metric."""
    detached: bool | None
    """The child goes on when this run ends or is cancelled."""
    concurrency_key: str | None
    """The child queues while other open runs fill this key."""
    concurrency_limit: int | None
    """How many open runs may hold the key. By default 1."""
    priority: int | None
    """From -1,000 to 1,000. Wherever the child queues, a higher priority goes first. By default this run's."""


class Start(TypedDict, total=False):
    """The run that a send or an ask creates if no run has its id. That run is not a child."""

    handler: Required[str]
    input: Any
    labels: dict[str, str] | None
    budget: dict[str, float] | None
    concurrency_key: str | None
    concurrency_limit: int | None
    priority: int | None


def new_run(start: Start | None) -> dict[str, Any] | None:
    if start is None:
        return None
    if not isinstance(start, dict):
        raise Failure("invalid-option", f'`start` is {start!r}; give a dictionary such as {{"handler": NAME}}')
    # The input is for a handler, so it is not written as the other options are.
    input = decode(encode_for_handler("the new run's input", start.get("input")))
    return {key: value for key, value in (start | {"input": input}).items() if value is not None}


def step_options(step: str, options: dict[str, Any]) -> str | None:
    for key in options:
        if key not in StepOptions.__optional_keys__:
            raise _no_option(step, key)
    return _retry_options(**options)


def call_options(task: str, options: dict[str, Any]) -> str | None:
    for key in options:
        if key not in CallOptions.__optional_keys__:
            known = ", ".join(CallOptions.__annotations__)
            raise Failure("invalid-option", f"`{key}` is not an option of the call {task!r}; those are {known}")
    heartbeat = optional_millis(options.pop("heartbeat", None))
    return _retry_options(heartbeat_ms=heartbeat, **options)


def _retry_options(**options: Any) -> str | None:
    delay, timeout = optional_millis(options.pop("delay", None)), optional_millis(options.pop("timeout", None))
    key = id_text("`throttle_key`", options.pop("throttle_key", None))
    return encode_options(delay_ms=delay, timeout_ms=timeout, throttle_key=key, **options)


def id_text(what: str, id: object) -> str | None:
    if id is None:
        return None
    if isinstance(id, str):
        return text(id)
    if isinstance(id, int) and not isinstance(id, bool):
        return str(int(id))
    raise Failure("invalid-option", f"{what} is of the type {type(id).__name__}; give a string or an integer")


def _no_option(step: str, key: str) -> Failure:
    known = ", ".join(StepOptions.__annotations__)
    remedy = "A body's own arguments are positional; to name one, wrap the body in `functools.partial`"
    return Failure("invalid-option", f"`{key}` is not an option of the step {step!r}; those are {known}. {remedy}")


def encode_options(**options: Any) -> str | None:
    given = {key: value for key, value in options.items() if value is not None}
    return encode("the options", given) if given else None
