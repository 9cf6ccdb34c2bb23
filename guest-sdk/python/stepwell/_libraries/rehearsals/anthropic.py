import sys
from contextlib import suppress
from typing import Any

from .models import MESSAGES, SCHEMA, Place, drain, follow, result, stored, with_each_client
from .replies import TOOL

anthropic: Any = sys.modules["anthropic"]

_MESSAGE = {"model": "claude-sonnet-4-5", "max_tokens": 1, "system": "Answer.", "messages": MESSAGES}
_TOOLS = [{"name": TOOL, "description": "Looks up.", "input_schema": SCHEMA}]


async def _messages(client: Any) -> None:
    create = client.messages.create
    call = await stored(create(**_MESSAGE, tools=_TOOLS, tool_choice={"type": "auto"}))
    answer = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": TOOL, "content": "Sunny."}]}
    await stored(create(**_MESSAGE | {"messages": [{"role": "assistant", "content": call.content}, answer]}))
    for options in ({}, {"tools": _TOOLS}):
        await drain(create(**_MESSAGE, **options, stream=True))
        await follow(client.messages.stream(**_MESSAGE, **options), "get_final_message")


async def _structured_output(client: Any) -> None:
    await stored(client.messages.parse(**_MESSAGE, output_format=Place))
    await follow(client.messages.stream(**_MESSAGE, output_format=Place), "get_final_message")


async def _unfamiliar_replies(client: Any) -> None:
    await result(client.messages.create(**_MESSAGE | {"model": "unfamiliar"}))
    await drain(client.messages.create(**_MESSAGE | {"model": "unfamiliar"}, stream=True))


async def _retry(client: Any) -> None:
    with suppress(anthropic.RateLimitError):
        await result(client.with_options(max_retries=1).messages.create(**_MESSAGE | {"model": "busy"}))


SCENES = {
    "anthropic": with_each_client(
        [anthropic.Anthropic, anthropic.AsyncAnthropic], [_messages, _structured_output, _unfamiliar_replies, _retry]
    )
}
