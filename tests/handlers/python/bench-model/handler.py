"""Makes one call of a model in the way that its input names, and waits for `go` if it is told to."""

from openai import AsyncOpenAI, OpenAI
from openai.types.chat import ChatCompletion

from stepwell import handler

QUESTION = {"model": "mock", "messages": [{"role": "user", "content": "Will it rain?"}]}


async def plain(api) -> ChatCompletion:
    return await AsyncOpenAI(base_url=api, api_key="key").chat.completions.create(**QUESTION)


def blocking(api) -> ChatCompletion:
    return OpenAI(base_url=api, api_key="key").chat.completions.create(**QUESTION)


async def streamed(api):
    chunks = await AsyncOpenAI(base_url=api, api_key="key").chat.completions.create(**QUESTION, stream=True)
    return "".join([chunk.choices[0].delta.content async for chunk in chunks])


@handler
async def bench_model(ctx, input):
    body = {"plain": plain, "blocking": blocking, "streamed": streamed}[input["call"]]
    reply = await ctx.step("model", body, ctx.config("api"))
    if input.get("waits"):
        await ctx.wait_for_event("go")
    return reply if body is streamed else reply.choices[0].message.content
