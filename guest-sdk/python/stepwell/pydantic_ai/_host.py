"""All that the adapter asks of the host. The build's rehearsal has no host, and replaces these functions."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai.exceptions import UserError

from .._bodies import current_owner
from .._context import Context
from .._failure import Failure
from .._loop import loop
from .._step import StepOptions
from .._step import attempt as attempt

_NEEDS_EDITION = "`stepwell.pydantic_ai` needs edition 2; put `edition = 2` in handler.toml"


def is_handler_code() -> bool:
    """False in a body, at top level and in plain Python, where an agent runs as it would without the adapter."""
    return current_owner.get() is None and asyncio.events._get_running_loop() is loop


def is_body() -> bool:
    return current_owner.get() is not None


def handler_context() -> Context:
    """The run's context, for handler code that is not given it, such as a tool with `durable=False`."""
    if is_body():
        raise UserError(
            "`handler_context()` was called in a step's body, which cannot begin operations; "
            "make the tool `async`, and give it `durable=False`"
        )
    return Context()


async def step(name: str, body: Callable[[], Awaitable[object]], options: StepOptions) -> Any:
    """The body's value must be plain JSON."""

    async def checked() -> Any:
        # Only a body learns the edition.
        if (owner := current_owner.get()) and owner.bodies.edition < 2:
            raise Failure("invalid-option", _NEEDS_EDITION)
        return await body()

    return await Context().step(name, checked, **options)
