"""A step's body, and what it may ask about its attempt."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from . import _blob_streams
from ._bindings import HAS_HOST, NO_HOST, context, native
from ._blob import Blob
from ._blob_streams import BlobData, BlobRange
from ._bodies import Body, current_owner
from ._errors import ask, text
from ._failure import Duration
from ._json import encode, encode_result
from ._turns import Turns
from .http import Response


class StepOptions(TypedDict, total=False):
    attempts: int | None
    """By default 5. With 1 the body runs at most once, even across a crash."""
    delay: Duration | None
    """The wait after the first failed attempt. By default a second."""
    backoff: float | None
    """How many times longer each later wait is, up to a day. By default 2."""
    timeout: Duration | None
    """The limit for one attempt. By default five minutes."""
    on_exhausted: Literal["fail", "block"] | None
    """With "block", a step that is out of attempts blocks the run, and a resume gives it as many again."""
    fingerprint: Any
    """Any JSON that tells this step from others of its name, such as its arguments. Replay compares it."""
    interrupt_on: str | None
    """An unread event of this type fails the step with `interrupted`, and stays in the mailbox."""
    throttle: str | None
    """Each attempt waits for its turn at the throttle of this name. The wait uses no attempt and no timeout."""
    throttle_key: str | int | None
    """The throttle's limit applies to each key separately, such as to each customer's id. An integer becomes text."""


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One try at a step's body."""

    number: int
    """Counts from 1."""
    key: str
    """The same on every attempt of this step, and on no other. Send it as an idempotency key."""
    _whose: str = field(default="", repr=False)

    def secret(self, name: str) -> str:
        """Reads a secret that names this handler as a reader, to sign with. To send one, write `{{secret:NAME}}`."""
        return str(ask(context.secret, text(name)))

    def report_usage(self, metric: str, amount: float) -> None:
        """Adds to the step's and the run's sum of a metric, even if this attempt then fails."""
        ask(context.report_usage, text(metric), float(amount), None if self._is_over() else self._whose)

    def emit(self, chunk: Any) -> None:
        """Sends a piece of live output, such as a model's tokens, to whoever watches the run. Replay skips it."""
        encoded = encode("the chunk", chunk)
        if not self._is_over():
            ask(context.emit, encoded, self._whose)

    async def put_blob(self, data: BlobData, *, type: str | None = None) -> Blob:
        """Streams the data into a new blob. If the source raises an error, so does this, and no blob is left.

        The `type` is by default `application/octet-stream`, or `text/plain; charset=utf-8` for text.
        """
        return await _blob_streams.put(data, type)

    async def get_blob(self, blob: Blob, *, range: BlobRange | None = None) -> Response:
        """Opens a blob, or its bytes from `start` up to but not including `end`, which may be `None`."""
        return await _blob_streams.get(blob, range)

    def _is_over(self) -> bool:
        """The host knows only the step's number, which by now may stand for its next attempt."""
        owner = current_owner.get()
        if owner is None or not isinstance(owner.bodies, Turns):
            return False
        return owner.is_stopped or not owner.bodies.is_open(self.key, self.number)


# `inspect.isawaitable` is slow to say no.
_PLAIN_TYPES = frozenset({type(None), bool, int, float, str, list, dict})

_attempt: "ContextVar[native.Attempt | None]" = ContextVar("attempt", default=None)


def attempt() -> Attempt:
    """The attempt of the body that calls this."""
    if given := _attempt.get():
        return Attempt(number=given.number, key=given.idempotency_key, _whose=f'{{"operation":{given.operation}}}')
    raise RuntimeError("only a step's body has an attempt" if HAS_HOST else NO_HOST)


def body_of(name: str, function: Callable[..., Any], arguments: tuple[Any, ...], shape: Any) -> Body:
    if not callable(function):
        raise TypeError(f"the body of the step {name!r} must be a function; give its arguments after it")

    async def call(given: native.Attempt) -> str:
        _attempt.set(given)
        result = function(*arguments)
        if type(result) not in _PLAIN_TYPES and inspect.isawaitable(result):
            result = await result
        return encode_result(result, shape)

    return Body(function, call, copy_context())
