"""Returns the vendors' own objects from steps. Their real clients make them, from canned and untidy replies."""

import json
import re
from datetime import date

import anthropic
import httpx2
import openai
from anthropic.types import ContentBlock, Message, ParsedMessage
from openai.types.chat import ChatCompletion, ParsedChatCompletion
from openai.types.responses import ParsedResponse, Response, ResponseOutputItem
from pydantic import BaseModel, Field
from pydantic_ai import Agent, AgentRunResult, BinaryContent, RunUsage
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models.test import TestModel

from stepwell import Context, handler


class Plan(BaseModel, strict=True):
    due: date = Field(alias="dueOn")


PLAN = '{"dueOn": "2027-01-02"}'
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
# Each lacks a required field, has an unknown one, and has a value that its type does not list.
CHAT = {
    "id": "a",
    "choices": [{"finish_reason": "new", "message": {"role": "assistant", "content": PLAN, "tool_calls": [CALL]}}],
    "usage": {"total_tokens": 3, "cost": 0.5},
}
RESPONSE = {
    "id": "a",
    "status": "new",
    "cost": 0.5,
    "output": [
        {"type": "function_call", "name": "f", "arguments": "{}", "call_id": "c"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": PLAN}]},
    ],
}
TOOL = {"type": "tool_use", "id": "c", "name": "f", "input": {"a": [1]}}
MESSAGE = {
    "id": "a",
    "role": "assistant",
    "stop_reason": "new",
    "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": PLAN}, TOOL],
    "usage": {"input_tokens": 1, "cost": 0.5},
}
EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"content": []}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello"}},
    {"type": "content_block_start", "index": 1, "content_block": TOOL | {"input": {}}},
    {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": '{"a": 1}'}},
    {"type": "message_stop"},
]


def client(kind, **reply):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, **reply))
    return kind(base_url="http://127.0.0.1", api_key="none", http_client=httpx2.AsyncClient(transport=transport))


async def chat() -> ChatCompletion:
    return await client(openai.AsyncOpenAI, json=CHAT).chat.completions.create(**ASK)


async def parsed_chat() -> ParsedChatCompletion[Plan]:
    return await client(openai.AsyncOpenAI, json=CHAT).chat.completions.parse(**ASK, response_format=Plan)


async def response() -> Response:
    return await client(openai.AsyncOpenAI, json=RESPONSE).responses.create(model="m", input="Hi")


async def output_items() -> list[ResponseOutputItem]:
    return (await response()).output


async def parsed_response() -> ParsedResponse[Plan]:
    return await client(openai.AsyncOpenAI, json=RESPONSE).responses.parse(model="m", input="Hi", text_format=Plan)


async def message() -> Message | None:
    return await client(anthropic.AsyncAnthropic, json=MESSAGE).messages.create(**ASK, max_tokens=1)


async def blocks() -> list[ContentBlock]:
    return (await message()).content


async def parsed_message() -> ParsedMessage[Plan]:
    return await client(anthropic.AsyncAnthropic, json=MESSAGE).messages.parse(**ASK, max_tokens=1, output_format=Plan)


async def streamed() -> Message:
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in EVENTS)
    async with client(anthropic.AsyncAnthropic, text=text).messages.stream(**ASK, max_tokens=1) as stream:
        return await stream.get_final_message()


async def weather(city: str) -> dict[str, int]:
    return {city: 20}


agent = Agent(TestModel(), tools=[weather])


async def run() -> AgentRunResult[str]:
    return await agent.run(["Hi", BinaryContent(b"\xff\xfe", media_type="application/pdf")])


async def history() -> list[ModelMessage]:
    return (await run()).all_messages()


async def last() -> tuple[ModelResponse, RunUsage]:
    result = await run()
    return result.response, result.usage


def described(body):
    """Gives the result beside its description, which is made before any JSON is."""

    async def both():
        value = await body()
        return value, describe(value)

    shape = body.__annotations__["return"]
    both.__annotations__ = {"return": tuple[shape, str]}
    return both


def describe(value):
    """Shows each class and field. A generic class's arguments and the name of a zone are no part of a value."""
    if isinstance(value, AgentRunResult):
        value = [value.output, value.all_messages(), value.usage]
    return re.sub(r"(?<=\w)\[[^]]*\]|tzinfo=(TzInfo\(\w+\)|[\w.]+)", "", repr(value))


BODIES = [chat, parsed_chat, response, output_items, parsed_response, message, blocks, parsed_message]
BODIES += [run, history, last]


@handler
async def main(ctx: Context):
    values = {}
    for body in BODIES:
        values[body], description = await ctx.step(body.__name__, described(body), attempts=1)
        assert describe(values[body]) == description, f"{describe(values[body])}\nis not\n{description}"
    final = await ctx.step("streamed", streamed, attempts=1)
    await ctx.sleep("replay", 0.01)
    plans = [
        values[parsed_chat].choices[0].message.parsed,
        values[parsed_response].output_parsed,
        values[parsed_message].parsed_output,
    ]
    return {
        "as sent": [values[chat].to_dict(warnings=False) == CHAT, values[message].to_dict(warnings=False) == MESSAGE],
        "years": [plan.due.year for plan in plans],
        "streamed": [final.content[0].text, final.content[1].input],
        "file": values[history][0].parts[0].content[1].data.hex(),
    }
