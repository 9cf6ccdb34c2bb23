"""Returns the payload of one `go` event."""

from stepwell import handler


@handler
async def bench_wait(ctx):
    return (await ctx.wait_for_event("go")).payload
