"""Mistakes that block a run. The input names one, which is made only if the config has the key `bug`."""

from stepwell import Context, Failure, handler, http


@handler
async def mistakes(ctx: Context, case: str) -> str:
    await ctx.step("first", lambda: None)
    await make(ctx, case, bool(ctx.config("bug")))
    return "mended"


async def make(ctx: Context, case: str, bug: bool) -> None:
    text = "x" * (2**21 if bug else 1)

    async def nest() -> None:
        if bug:
            await ctx.sleep("nap", 0)

    def call() -> None:
        if bug:
            raise Failure("down", "it is down", retryable=True)

    match case:
        case "step-option":
            await ctx.step("step", lambda: None, attempts=0 if bug else 1)
        case "child-option":
            await ctx.child("mistakes", "none", concurrency_key="key", concurrency_limit=0 if bug else 1)
        case "body-option":
            await ctx.step("step", lambda: ctx.report_progress("stage", 5, 3 if bug else 9), attempts=1)
        case "fingerprint":
            await ctx.step("step", lambda: None, fingerprint=text)
        case "continuation":
            ctx.continue_as_new(text)
        case "message":
            await ctx.publish("topic", text)
        case "name":
            await ctx.sleep("" if bug else "nap", 0)
        case "child-id":
            await ctx.child("mistakes", "none", id="" if bug else "child")
        case "nesting":
            await ctx.step("step", nest)
        case "exhausted":
            await ctx.step("step", call, attempts=1, on_exhausted="block")
        case "request" if bug:
            await http.get("http://127.0.0.1")
        case "call":
            await ctx.call("task", None)
        case "throw" if bug:
            raise ValueError("out of range")
