from dataclasses import dataclass

from stepwell import Context, handler


@dataclass
class Input:
    name: str = "world"


async def greet(name: str) -> str:
    return f"Hello, {name}!"


@handler
async def main(ctx: Context, input: Input | None) -> str:
    # A step's result is recorded, so its body never runs again. Requests go in steps.
    greeting = await ctx.step("greet", greet, (input or Input()).name)

    # This could be a week, with restarts in between.
    await ctx.sleep("pause", 0.1)

    return greeting
