"""Runs a chat through `stepwell.pydantic_ai`. There is no host, so each step's body is called in place."""

import importlib
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from typing import Any

from ..._failure import Failure
from .models import Place
from .pydantic_ai import look_up, model_of, pydantic_ai

adapter: Any = sys.modules["stepwell.pydantic_ai"]

_is_body = ContextVar("is a rehearsed body", default=False)


class _Attempt:
    number = 1

    def emit(self, chunk: str) -> None:
        pass

    def report_usage(self, metric: str, amount: float) -> None:
        pass

    async def put_blob(self, data: bytes, *, type: str) -> Any:
        return {"$blob": data.decode()}

    async def get_blob(self, blob: Any) -> Any:
        async def chunks() -> AsyncIterator[bytes]:
            yield blob["$blob"].encode()

        return SimpleNamespace(chunks=chunks)


async def _step(name: str, body: Callable[[], Awaitable[Any]], options: Any) -> Any:
    token = _is_body.set(True)
    try:
        return json.loads(json.dumps(await body()))
    finally:
        _is_body.reset(token)


@contextmanager
def _without_host() -> Iterator[None]:
    host = vars(adapter._host)
    stock = dict(host)
    host.update(step=_step, attempt=_Attempt, is_body=_is_body.get, is_handler_code=lambda: not _is_body.get())
    try:
        yield
    finally:
        host.update(stock)


async def _chat(make_model: Callable[[], Any]) -> None:
    with _without_host():
        for output, streams in [(str, False), (str, True), (Place, True)]:
            durability = adapter.StepwellDurability(stream=streams)
            agent = pydantic_ai.Agent(instructions="Answer.", output_type=output, capabilities=[durability])
            agent.tool_plain(look_up)
            conversation = adapter.Conversation(keep=2)
            result = await agent.run("Hello.", model=make_model())
            conversation.add(*result.new_messages())
            await conversation.save()
            async with agent.run_stream("Hello.", model=make_model(), message_history=conversation.messages) as stream:
                await stream.get_output()


async def _refusal(make_model: Callable[[], Any]) -> None:
    with _without_host(), suppress(Failure):
        await pydantic_ai.Agent(make_model(), capabilities=[adapter.StepwellDurability()]).run("Hello.")


def _scenes() -> Iterator[Callable[[], Awaitable[None]]]:
    yield partial(_chat, importlib.import_module("pydantic_ai.models.test").TestModel)
    for vendor, kind in [("OpenAI", "OpenAIChatModel"), ("Anthropic", "AnthropicModel")]:
        if f"pydantic_ai.models.{vendor.lower()}" in sys.modules:
            yield partial(_chat, partial(model_of, vendor, kind, "unlisted"))
            yield partial(_refusal, partial(model_of, vendor, kind, "busy"))


SCENES = {"stepwell.pydantic_ai": list(_scenes())}
