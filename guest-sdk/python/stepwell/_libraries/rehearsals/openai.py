import sys
from contextlib import suppress
from typing import Any

from .models import MESSAGES, SCHEMA, Place, drain, follow, result, stored, with_each_client
from .replies import TOOL

openai: Any = sys.modules["openai"]

_CHAT = {"model": "gpt-4o", "messages": [{"role": "system", "content": "Answer."}, *MESSAGES]}
_RESPONSE = {"model": "gpt-4o", "input": MESSAGES}
_FUNCTION = {"name": TOOL, "description": "Looks up.", "parameters": SCHEMA, "strict": True}


async def _chat(client: Any) -> None:
    create, tools = client.chat.completions.create, [{"type": "function", "function": _FUNCTION}]
    call = (await stored(create(**_CHAT, tools=tools, tool_choice="auto"))).choices[0].message
    history = [*MESSAGES, await stored(call), {"role": "tool", "tool_call_id": TOOL, "content": "Sunny."}]
    await stored(create(model="gpt-4o", messages=history, response_format={"type": "json_object"}, temperature=0))
    await drain(create(**_CHAT, stream=True, stream_options={"include_usage": True}))
    await drain(create(**_CHAT, stream=True, tools=tools))


async def _chat_helpers(client: Any) -> None:
    # They were in beta until version 1.92.
    chat = (client if hasattr(client.chat.completions, "parse") else client.beta).chat.completions
    for options in ({}, {"response_format": Place}, {"tools": [openai.pydantic_function_tool(Place)]}):
        await stored(chat.parse(**_CHAT, **options))
        await follow(chat.stream(**_CHAT, **options), "get_final_completion")


async def _responses(client: Any) -> None:
    create, tools = client.responses.create, [{"type": "function", **_FUNCTION}]
    output = (await stored(create(**_RESPONSE, tools=tools, reasoning={"effort": "low"}))).output
    history = [*output, {"type": "function_call_output", "call_id": TOOL, "output": "Sunny."}]
    await stored(create(model="gpt-4o", input=history, instructions="Answer."))
    await drain(create(model="gpt-4o", input="Hello.", stream=True))
    await drain(create(**_RESPONSE, stream=True, tools=tools))


async def _response_helpers(client: Any) -> None:
    for options in ({}, {"text_format": Place}, {"tools": [openai.pydantic_function_tool(Place)]}):
        await stored(client.responses.parse(**_RESPONSE, **options))
        await follow(client.responses.stream(**_RESPONSE, **options), "get_final_response")


async def _unfamiliar_replies(client: Any) -> None:
    for tools in ([], [{"type": "function", **_FUNCTION}]):
        await result(client.responses.create(model="unfamiliar", input="Hello.", tools=tools))
        await drain(client.responses.create(model="unfamiliar", input="Hello.", tools=tools, stream=True))


async def _embeddings(client: Any) -> None:
    await stored(client.embeddings.create(model="1", input=["Hello."]))


async def _retry(client: Any) -> None:
    with suppress(openai.RateLimitError):
        await result(client.with_options(max_retries=1).chat.completions.create(model="busy", messages=MESSAGES))


SCENES = {
    "openai": with_each_client(
        [openai.OpenAI, openai.AsyncOpenAI],
        [_chat, _chat_helpers, _responses, _response_helpers, _unfamiliar_replies, _embeddings, _retry],
    )
}
