"""Stands in for a model, so that the agent runs with no key.

It calls a tool if the question has a certain word, with the question's last word as the city, and then repeats the
tool's result.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator

from pydantic_ai import ModelMessage, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel

HELP = 'I am a canned model. Try "Will it rain in Oslo?" or "Book a trip to Rome".'
TOOLS = {"book": "book", "forecast": "rain|weather|forecast"}


async def reply(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[str | DeltaToolCalls]:
    last = messages[-1].parts[-1]
    question = str(last.content) if isinstance(last, UserPromptPart) else ""
    for tool, words in TOOLS.items():
        if re.search(words, question, re.IGNORECASE):
            city = re.findall(r"\w+", question)[-1]
            yield {0: DeltaToolCall(tool, json.dumps({"city": city}))}
            return
    for word in re.split("(?= )", str(last.content) if isinstance(last, ToolReturnPart) else HELP):
        await asyncio.sleep(0.03)
        yield word


canned_model = FunctionModel(stream_function=reply, model_name="canned")
