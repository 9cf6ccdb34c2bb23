import asyncio

import httpx
from harness import KEY, SECRET, api, case, equal, failure_of, flow, forbidden, raises
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from stepwell import Failure


class Place(BaseModel):
    city: str


def weather(city: str) -> str:
    """Gives the weather."""
    return httpx.get(api("/reply"), params={"body": f"rain in {city}"}).text


plain = Agent(instructions="Answer.")
typed = Agent(output_type=Place, tools=[weather])


def chat(name="gpt-4o", url=None):
    return OpenAIChatModel(name, provider=OpenAIProvider(api_key=KEY, base_url=url or api("/openai")))


def claude():
    return AnthropicModel("claude-3", provider=AnthropicProvider(api_key=KEY, base_url=api("/anthropic")))


@case
async def tools_and_typed_output():
    for model in (chat(), claude()):
        equal((await typed.run("Oslo", model=model)).output, Place(city="rain in Oslo"))


@case
async def responses():
    model = OpenAIResponsesModel("gpt-4o", provider=OpenAIProvider(api_key=KEY, base_url=api("/openai")))
    equal((await Agent(model, tools=[weather]).run("Oslo")).output, f"Bearer {SECRET} said rain in Oslo")


@case
async def streams():
    async with plain.run_stream("Oslo", model=chat()) as stream:
        equal("".join([text async for text in stream.stream_text(delta=True)]), f"Bearer {SECRET} said Oslo")
    async with typed.run_stream("Oslo", model=claude()) as stream:
        equal(await stream.get_output(), Place(city="rain in Oslo"))


@case
def run_sync():
    equal(typed.run_sync("Oslo", model=chat()).output, Place(city="rain in Oslo"))


@case
async def a_refusal_is_a_failure():
    with raises(Failure, "http-denied"):
        await plain.run("Oslo", model=chat(url=forbidden()))


@flow
async def agent_failure(ctx, _):
    return await failure_of(ctx, lambda: plain.run("Oslo", model=chat("absent")))


@flow
async def agent_in_handler_code(ctx, _):
    await plain.run("Oslo", model=chat())


@flow
async def conversation(ctx, _):
    async def turn(prompt, history) -> list[ModelMessage]:
        return (await plain.run(prompt, model=chat(), message_history=history)).all_messages()

    history = await ctx.step("turn", turn, "Oslo", [])
    history = await ctx.step("turn", turn, (await ctx.wait_for_event("go")).payload, history)
    return [message.parts[-1].content for message in history]


@flow
async def many_blocking_agents(ctx, count):
    def ask():
        return typed.run_sync("Oslo", model=chat()).output.city

    return await asyncio.gather(*(ctx.step("ask", ask, attempts=1) for _ in range(count)))
