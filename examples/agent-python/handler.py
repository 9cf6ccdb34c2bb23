"""An agent that answers one question, calling tools until the model has no more use for them.

Each model call and each tool call is a step, so a crash never pays for one twice.
"""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Any

from stepwell import Context, Failure, handler, http

Message = dict[str, Any]

MOST_TURNS = 10
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "forecast", "parameters": CITY}}]


@dataclass
class Call:
    id: str
    name: str
    arguments: str = ""


@dataclass
class Reply:
    content: str = ""
    calls: list[Call] = field(default_factory=list)


@handler
async def agent(ctx: Context, question: str) -> str:
    messages: list[Message] = [{"role": "user", "content": question}]
    for _ in range(MOST_TURNS):
        reply = await ctx.step("model", ask, ctx, messages)
        if not reply.calls:
            return reply.content
        answers = await asyncio.gather(*(ctx.step("forecast", forecast, call.arguments) for call in reply.calls))
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in reply.calls
        ]
        messages.append({"role": "assistant", "content": reply.content, "tool_calls": calls})
        for call, answer in zip(reply.calls, answers, strict=True):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": answer})
    raise Failure("no-answer", f"the model still called tools after {MOST_TURNS} turns")


async def ask(ctx: Context, messages: list[Message]) -> Reply:
    response = await http.post(
        f"{ctx.config('api')}/chat/completions",
        # The host fills in the key.
        headers={"authorization": "Bearer {{secret:model-key}}"},
        json={"model": ctx.config("model"), "messages": messages, "tools": TOOLS, "stream": True},
    )
    reply = Reply()
    async for line in response.lines():
        if line == "data: [DONE]":
            return reply
        for choice in json.loads(line.removeprefix("data:"))["choices"] if line.startswith("data:") else []:
            reply.content += choice["delta"].get("content") or ""
            for piece in choice["delta"].get("tool_calls") or []:
                if piece["index"] == len(reply.calls):
                    reply.calls.append(Call(piece["id"], piece["function"]["name"]))
                reply.calls[piece["index"]].arguments += piece["function"].get("arguments", "")
    raise Failure("cut-off", "the model's reply ended early", retryable=True)


def forecast(given: str) -> str:
    return f"Sunny in {json.loads(given)['city']}"
