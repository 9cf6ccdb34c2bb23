"""What the rehearsals of the models' SDKs share. Their synchronous and asynchronous clients have the same methods."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from .replies import ORIGIN

pydantic: Any = sys.modules["pydantic"]

MESSAGES = [{"role": "user", "content": "Hello."}, {"role": "user", "content": [{"type": "text", "text": "Hello."}]}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
Place = pydantic.create_model("Place", city=(str, ...))


def with_each_client(kinds: Iterable[Any], scenes: Iterable[Callable[[Any], Awaitable[None]]]) -> list[Any]:
    async def perform(scene: Callable[[Any], Awaitable[None]], kind: Any) -> None:
        await scene(kind(api_key="key", base_url=ORIGIN))

    return [partial(perform, scene, kind) for scene in scenes for kind in kinds]


async def result(call: Any) -> Any:
    return await call if inspect.isawaitable(call) else call


async def stored(call: Any) -> Any:
    """Handles a reply as a step does that returns it."""
    reply = await result(call)
    if hasattr(reply, "model_dump"):
        with suppress(pydantic.ValidationError):
            type(reply).model_validate(reply.model_dump(mode="json"))
    return reply


async def drain(call: Any) -> None:
    stream = await result(call)
    if hasattr(stream, "__aiter__"):
        [event async for event in stream]
    else:
        list(stream)


async def follow(manager: Any, final: str) -> None:
    """Reads the stream of a `stream()` helper, and asks the method `final` for the whole reply."""
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            await drain(stream)
            await stored(getattr(stream, final)())
    else:
        with manager as stream:
            await drain(stream)
            await stored(getattr(stream, final)())
