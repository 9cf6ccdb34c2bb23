import re

import anthropic
from harness import KEY, SECRET, Counter, api, case, equal, failure_of, flow, forbidden, raises
from pydantic import BaseModel

from stepwell import Failure

ASK = {"model": "claude", "max_tokens": 9, "messages": [{"role": "user", "content": "Tromsø"}]}
# Version 2 sends the key in another header.
ANSWER = ("" if anthropic.__version__.startswith("0.") else "Bearer ") + f"{SECRET} said Tromsø"
TOOLS = [{"name": "weather", "input_schema": {"type": "object"}}]


class Place(BaseModel):
    city: str


def sync(**options):
    return anthropic.Anthropic(**{"api_key": KEY, "base_url": api("/anthropic")} | options).messages


def client(**options):
    return anthropic.AsyncAnthropic(**{"api_key": KEY, "base_url": api("/anthropic")} | options).messages


@case
async def messages():
    equal([(await client().create(**ASK)).content[0].text, sync().create(**ASK).content[0].text], [ANSWER, ANSWER])


@case
async def streams():
    async with client().stream(**ASK) as stream:
        equal([text async for text in stream.text_stream], re.split("(?<= )", ANSWER))
    equal([event.type for event in sync().create(**ASK, stream=True)][-1], "message_stop")


@case
async def structured_output_and_tools():
    equal((await client().parse(**ASK, output_format=Place)).parsed_output, Place(city="Tromsø"))
    equal((await client().create(**ASK, tools=TOOLS)).content[0].input, {"city": "Tromsø"})
    with sync().stream(**ASK, tools=TOOLS) as stream:
        equal(stream.get_final_message().content[0].input, {"city": "Tromsø"})


@case
async def its_own_retries_and_errors():
    counter = Counter()
    with raises(anthropic.APIStatusError, "Overloaded"):
        await client().create(**ASK | {"model": "busy"}, extra_headers=counter.headers)
    equal(await counter.count(), 3)
    with raises(anthropic.APITimeoutError):
        sync(base_url=api("/silent"), timeout=0.05, max_retries=0).create(**ASK)


@case
async def refusals_are_not_retried():
    with raises(Failure, "http-denied"):
        await client(base_url=forbidden(), max_retries=1000).create(**ASK)
    with raises(Failure, "absent"):
        sync(api_key="{{secret:absent}}", max_retries=1000).create(**ASK)


@flow
async def anthropic_failure(ctx, _):
    return await failure_of(ctx, lambda: sync(max_retries=0).create(**ASK | {"model": "busy"}))
