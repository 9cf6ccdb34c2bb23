"""Runs each case in a step of its own. A function named `refused_...` must fail, and plain CPython does not run it."""

from oracle import named, observe

from stepwell import Failure, handler


@handler
async def main(ctx, _):
    results = {}
    for name, case in [*named("case_"), *named("refused_")]:
        try:
            results[name] = await ctx.step(name, observe, case, attempts=1, timeout=120)
        except Failure as failure:
            results[name] = {"error": failure.message, "stack": failure.stack}
    return results
