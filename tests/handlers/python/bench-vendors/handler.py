"""Makes one call of a model through the library that its input names."""

from anthropic import AsyncAnthropic
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from stepwell import handler

QUESTION = "Will it rain?"

agent = Agent(name="forecaster", instructions="Answer.")


async def anthropic(api):
    messages = [{"role": "user", "content": QUESTION}]
    client = AsyncAnthropic(base_url=api, api_key="key")
    return (await client.messages.create(model="mock", max_tokens=100, messages=messages)).content[0].text


async def pydantic_ai(api):
    model = OpenAIChatModel("mock", provider=OpenAIProvider(base_url=api, api_key="key"))
    return (await agent.run(QUESTION, model=model)).output


@handler
async def bench_vendors(ctx, input):
    body = {"anthropic": anthropic, "pydantic_ai": pydantic_ai}[input["call"]]
    return await ctx.step("model", body, ctx.config("api"))
