import inspect
import typing
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ._context import Context
from ._failure import Failure
from ._json import Unfit, decode, encode_output
from ._values.preparing import prepare
from ._webhooks import WebhookReply, WebhookRequest, with_bytes_as_base64


class Handler:
    """The function that a run executes."""

    def __init__(self, function: Callable[..., Awaitable[Any]]) -> None:
        parameters = list(inspect.signature(function).parameters)
        if not inspect.iscoroutinefunction(function) or len(parameters) not in (1, 2):
            raise TypeError("a handler is `async def NAME(ctx)` or `async def NAME(ctx, input)`")
        self._function, self._inputs = function, parameters[1:]
        self._shapes: list[Any] = []
        self._is_webhook = False

    def __call__(self, ctx: Context, *input: Any) -> Coroutine[Any, Any, Any]:
        """Calls the function with these very arguments, as a unit test does with a mock of the context."""
        return self._function(ctx, *input)

    def prepare(self) -> None:
        """Runs during the build, after the top-level code, since an annotation may name a class further down."""
        hints = typing.get_type_hints(self._function, include_extras=True)
        self._shapes = [hints.get(name, Any) for name in self._inputs]
        self._is_webhook = hints.get("return") is WebhookReply or self._shapes == [WebhookRequest]
        prepare(self._function, self._shapes)

    async def run(self, text: str) -> str:
        try:
            inputs = [decode(text, shape) for shape in self._shapes]
        except Unfit as unfit:
            raise Failure("invalid-input", f"the input does not fit the handler's type: {unfit}") from None
        output = await self._function(Context(), *inputs)
        return encode_output(with_bytes_as_base64(output) if self._is_webhook else output, _has_parent)


def _has_parent() -> bool:
    return Context().info().parent is not None


def handler(function: Callable[[Context, Any], Awaitable[Any]] | Callable[[Context], Awaitable[Any]]) -> Handler:
    """Marks the entry's one handler. Its input is decoded as its annotation says.

    A `Failure` that it raises ends the run. Any other exception blocks it, which keeps it for fixed code.
    """
    return Handler(function)
