"""A chat agent that lives until it is cancelled. `docs/control.md` walks through it.

It reads `message` events, streams each reply, asks before it books anything, and publishes its answers.
A message that comes in the middle of a model call cuts that short, and is read at once.
"""

import json
from dataclasses import dataclass
from typing import Any

from stepwell import Context, Event, Failure, attempt, handler, http

Message = dict[str, Any]

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "book_trip", "parameters": CITY}}]


@dataclass
class Reply:
    content: str = ""
    call_id: str | None = None
    arguments: str = ""


@handler
async def chat(ctx: Context) -> None:
    messages: list[Message] = []
    while True:
        ctx.report_status("waiting for a message")
        event: Event[Any] = await ctx.wait_for_event("message")
        messages.append({"role": "user", "content": str(event.payload)})
        try:
            await ctx.publish("reply", await answer(ctx, messages))
        except Failure as failure:
            if failure.code != "interrupted":
                raise


async def answer(ctx: Context, messages: list[Message]) -> str:
    while True:
        ctx.report_status("thinking")
        reply = await ctx.step("model", ask, ctx, messages, interrupt_on="message")
        if reply.call_id is None:
            messages.append({"role": "assistant", "content": reply.content})
            return reply.content
        city = json.loads(reply.arguments)["city"]
        ctx.report_status("waiting for approval")
        question = f"Book a trip to {city}? Answer true or false."
        approval: Event[Any] = await ctx.wait_for_event("approval", prompt=question)
        result = await ctx.step("book", book, city) if approval.payload is True else "The user said no."
        call = {
            "id": reply.call_id,
            "type": "function",
            "function": {"name": "book_trip", "arguments": reply.arguments},
        }
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": reply.call_id, "content": result})


async def ask(ctx: Context, messages: list[Message]) -> Reply:
    request = {"model": ctx.config("model"), "messages": messages, "tools": TOOLS, "parallel_tool_calls": False}
    response = await http.post(
        f"{ctx.config('api')}/chat/completions",
        headers={"authorization": "Bearer {{secret:model-key}}"},
        json=request | {"stream": True, "stream_options": {"include_usage": True}},
    )
    reply = Reply()
    async for line in response.lines():
        if line == "data: [DONE]":
            return reply
        if line.startswith("data:"):
            take_in(json.loads(line.removeprefix("data:")), reply)
    raise Failure("cut-off", "the model's reply ended early", retryable=True)


def take_in(chunk: dict[str, Any], reply: Reply) -> None:
    if usage := chunk.get("usage"):
        attempt().report_usage("tokens", usage["total_tokens"])
    for choice in chunk["choices"]:
        if content := choice["delta"].get("content"):
            attempt().emit(content)
            reply.content += content
        for piece in choice["delta"].get("tool_calls") or []:
            reply.call_id = piece.get("id") or reply.call_id
            reply.arguments += piece["function"].get("arguments", "")


def book(city: str) -> str:
    return f"Booked a trip to {city}"
