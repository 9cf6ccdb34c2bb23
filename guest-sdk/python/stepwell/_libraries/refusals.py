"""Carries a refusal, such as `http-denied`, past an SDK that would retry any exception and call it a network error."""

import functools
import inspect
from contextvars import ContextVar
from typing import Any

from .._failure import Failure

_is_awaited: ContextVar[bool] = ContextVar("is a refusal awaited", default=False)


class _Carrier(BaseException):
    """`except Exception` does not catch it."""


def carried(refusal: Failure) -> BaseException:
    """What a transport raises for a refusal."""
    return _Carrier(refusal) if _is_awaited.get() else refusal


def let_through(owner: Any, name: str) -> None:
    """Has a method raise the refusal of any request that it makes, whatever it would have done about it."""
    stock = getattr(owner, name)

    def call(*arguments: Any, **options: Any) -> Any:
        token = _is_awaited.set(True)
        try:
            return stock(*arguments, **options)
        except _Carrier as carrier:
            raise carrier.args[0] from None
        finally:
            _is_awaited.reset(token)

    async def call_async(*arguments: Any, **options: Any) -> Any:
        # A coroutine that an attempt has left behind ends in another context, where a token would be refused.
        was_awaited = _is_awaited.get()
        _is_awaited.set(True)
        try:
            return await stock(*arguments, **options)
        except _Carrier as carrier:
            raise carrier.args[0] from None
        finally:
            _is_awaited.set(was_awaited)

    setattr(owner, name, functools.wraps(stock)(call_async if inspect.iscoroutinefunction(stock) else call))
