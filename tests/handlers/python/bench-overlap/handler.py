"""Steps of different lengths, side by side. The Rust handler of this name describes the input."""

import asyncio
from typing import Any

from stepwell import Context, handler, http


async def get(url: str) -> int:
    reply = await http.get(url)
    return await reply.json(int)


@handler
async def bench_overlap(ctx: Context, input: dict[str, Any]) -> int:
    url = ctx.config("url")

    async def call(delay: int) -> int:
        return await ctx.step("call", get, f"{url}/{delay}")

    async def event() -> int:
        return (await ctx.wait_for_event("go", int)).payload

    if input["case"] == "map":
        return sum(await ctx.map(input["delays"], input["limit"], call))
    slow = asyncio.create_task(call(input["slow"]))
    if input["case"] == "event":
        _, result = await ctx.race(slow, event())
        return result
    return sum([await call(delay) for delay in input["delays"]])
