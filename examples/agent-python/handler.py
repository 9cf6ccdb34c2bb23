"""An agent that answers one question, calling tools until the model has no more use for them.

Each model call and each tool call is a step, so a crash never pays for one twice.
"""

import asyncio
from typing import Any

from openai import AsyncOpenAI, pydantic_function_tool
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel

from stepwell import Context, Failure, handler

MOST_TURNS = 10


class Forecast(BaseModel):
    """Gives the weather in a city."""

    city: str


TOOLS = [pydantic_function_tool(Forecast, name="forecast")]


@handler
async def agent(ctx: Context, question: str) -> str | None:
    messages: list[Any] = [{"role": "user", "content": question}]
    for _ in range(MOST_TURNS):
        reply: ChatCompletionMessage = await ctx.step("model", ask, ctx, messages)
        calls = [call for call in reply.tool_calls or [] if call.type == "function"]
        if not calls:
            return reply.content
        answers = await asyncio.gather(*(ctx.step("forecast", forecast, call.function.arguments) for call in calls))
        sent = [
            {"id": call.id, "type": "function", "function": call.function.model_dump(include={"name", "arguments"})}
            for call in calls
        ]
        messages.append({"role": "assistant", "content": reply.content, "tool_calls": sent})
        for call, answer in zip(calls, answers, strict=True):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": answer})
    raise Failure("no-answer", f"the model still called tools after {MOST_TURNS} turns")


async def ask(ctx: Context, messages: list[Any]) -> ChatCompletionMessage:
    # The host fills in the key, and the step does the retrying.
    client = AsyncOpenAI(base_url=ctx.config("api"), api_key="{{secret:model-key}}", max_retries=0)
    async with client.chat.completions.stream(
        model=ctx.config("model") or "", messages=messages, tools=TOOLS
    ) as stream:
        return (await stream.get_final_completion()).choices[0].message


def forecast(given: str) -> str:
    return f"Sunny in {Forecast.model_validate_json(given).city}"
