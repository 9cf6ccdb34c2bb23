"""Runs n steps that each add one, and returns n."""

from stepwell import handler


def add_one(total):
    return total + 1


@handler
async def bench_steps(ctx, steps):
    total = 0
    for _ in range(steps):
        total = await ctx.step("add", add_one, total)
    return total
