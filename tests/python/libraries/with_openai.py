import asyncio
import gc
import random

import openai
from harness import KEY, SECRET, Counter, api, case, equal, failure_of, flow, forbidden, raises, refusing
from openai.types.chat import ChatCompletion
from pydantic import BaseModel

from stepwell import Failure

ASK = {"model": "gpt", "messages": [{"role": "user", "content": "Tromsø"}]}
ANSWER = f"Bearer {SECRET} said Tromsø"

# Top-level code cannot read the mock's address, so each use puts it in.
shared = openai.AsyncOpenAI(api_key=KEY, base_url="http://127.0.0.1")


class Place(BaseModel):
    city: str


def sync(**options):
    return openai.OpenAI(**{"api_key": KEY, "base_url": api("/openai")} | options)


def client(**options):
    return shared.with_options(**{"base_url": api("/openai")} | options)


@case
async def chat():
    equal((await client().chat.completions.create(**ASK)).choices[0].message.content, ANSWER)
    equal(sync().chat.completions.create(**ASK).choices[0].message.content, ANSWER)


@case
async def streams():
    chunks = [chunk async for chunk in await client().chat.completions.create(**ASK, stream=True)]
    for stream in (chunks, sync().chat.completions.create(**ASK, stream=True)):
        equal([chunk.choices[0].delta.content for chunk in stream], ["Bearer ", f"{SECRET} ", "said ", "Tromsø", None])
    async for _ in await client().chat.completions.create(**ASK, stream=True):
        break


@case
async def structured_output_and_tools():
    parsed = await client().chat.completions.parse(**ASK, response_format=Place)
    equal(parsed.choices[0].message.parsed, Place(city="Tromsø"))
    with sync().chat.completions.stream(**ASK, tools=[openai.pydantic_function_tool(Place)]) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    equal(call.function.parsed_arguments, Place(city="Tromsø"))


@case
async def responses():
    ask = {"model": "gpt", "input": "Tromsø"}
    equal(sync().responses.create(**ask).output_text, ANSWER)
    equal((await client().responses.parse(**ask, text_format=Place)).output_parsed, Place(city="Tromsø"))
    (call,) = sync().responses.parse(**ask, tools=[openai.pydantic_function_tool(Place)]).output
    equal(call.parsed_arguments, Place(city="Tromsø"))
    async with client().responses.stream(**ask) as stream:
        equal("".join([event.delta async for event in stream if event.type == "response.output_text.delta"]), ANSWER)


@case
def embeddings():
    equal(sync().embeddings.create(model="small", input="a").data[0].embedding, [0.5, -2, 3.25])


@case
async def its_own_retries_and_errors():
    counter = Counter()
    with raises(openai.RateLimitError, "Slow down"):
        await client().chat.completions.create(**ASK | {"model": "busy"}, extra_headers=counter.headers)
    with raises(openai.RateLimitError):
        sync(max_retries=1).chat.completions.create(**ASK | {"model": "busy"}, extra_headers=counter.headers)
    equal(await counter.count(), 5)
    with raises(openai.APITimeoutError):
        await client(base_url=api("/silent"), timeout=0.05, max_retries=0).chat.completions.create(**ASK)
    with raises(openai.APIConnectionError):
        sync(base_url=refusing(), api_key="key", max_retries=0).chat.completions.create(**ASK)


@case
async def refusals_are_not_retried():
    # With this many retries, the case would run into its step's timeout.
    for words, options in [("http-denied", {"base_url": forbidden()}), ("absent", {"api_key": "{{secret:absent}}"})]:
        with raises(Failure, words):
            await client(**options, max_retries=1000).chat.completions.create(**ASK)
        with raises(Failure, words):
            sync(**options, max_retries=1000).chat.completions.create(**ASK)


@flow
async def openai_failures(ctx, _):
    def ask(model, **options):
        sync(max_retries=0, **options).chat.completions.create(**ASK | {"model": model})

    bodies = [
        lambda: ask("absent"),
        lambda: ask("busy"),
        lambda: ask("broken"),
        lambda: ask("gpt", base_url=refusing(), api_key="key"),
    ]
    return [await failure_of(ctx, body) for body in bodies]


@flow
async def openai_in_handler_code(ctx, is_sync):
    return sync().chat.completions.create(**ASK) if is_sync else await client().chat.completions.create(**ASK)


@flow
async def openai_replayed(ctx, _):
    """The wait is named after all that a body's use of the libraries might have moved."""

    async def ask() -> ChatCompletion:
        await openai.AsyncOpenAI(api_key=KEY, base_url=api("/openai")).chat.completions.create(**ASK)
        return await client().chat.completions.create(**ASK)

    replies = await asyncio.gather(ctx.step("ask", ask), ctx.step("ask", ask))
    gc.collect()
    place = Place.model_validate_json('{"city": "Oslo"}')
    await asyncio.sleep(0)
    await ctx.wait_for_event("go", name=f"{place} {random.random()} {hash(asyncio.ensure_future(asyncio.sleep(0)))}")
    return [reply.choices[0].message.content for reply in replies]


@flow
async def openai_loses_a_race(ctx, _):
    """Each client would retry a network error, so a second request would show that it took its cancel for one."""
    counter, stopped = Counter(), []
    options = {"base_url": api("/silent"), "default_headers": counter.headers}

    async def ask(is_sync):
        try:
            reply = (sync if is_sync else client)(**options).chat.completions.create(**ASK)
            return reply if is_sync else await reply
        except asyncio.CancelledError:
            stopped.append(is_sync)
            raise

    async def until_both_have_asked():
        while await counter.count() < 2:
            await asyncio.sleep(0.001)

    async def look():
        return [sorted(stopped), await counter.count()]

    losers = [ctx.step("ask", ask, is_sync) for is_sync in (False, True)]
    winner, _ = await ctx.race(*losers, ctx.step("win", until_both_have_asked))
    return [winner, *await ctx.step("look", look)]


@flow
async def openai_in_a_scenario(ctx, _):
    async def ask():
        return (await client().chat.completions.create(**ASK)).choices[0].message.content

    def ask_sync():
        return sync().chat.completions.create(**ASK).choices[0].message.content

    return [await ctx.step("ask", ask), await ctx.step("ask", ask_sync)]


@flow
async def many_blocking_calls(ctx, count):
    def ask():
        return sync().chat.completions.parse(**ASK, response_format=Place).choices[0].message.parsed.city

    return await asyncio.gather(*(ctx.step("ask", ask, attempts=1) for _ in range(count)))
