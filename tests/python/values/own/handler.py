import random
from dataclasses import dataclass
from datetime import timedelta

import jiter
import pydantic_core

import models
import standard
from models import Hidden, Login, Renamed, Shelf
from standard import Line, Page  # noqa: F401  # A quoted annotation names `Page`.
from stepwell import Context, Failure, handler


@dataclass
class Input:
    case: str
    renamed: Renamed | None = None
    shelf: Shelf[Line] | None = None
    wait: timedelta | None = None


def body_for(shape, value):
    def body():
        return value

    body.__annotations__ = {"return": shape}
    return body


async def kept(ctx, input):
    """The checks run live, and again in the replay after the sleep. The output is what the journal must hold."""
    cases = standard.KEPT + models.KEPT
    for shape, value, _ in cases:
        back = await ctx.step("kept", body_for(shape, value))
        assert back == value and isinstance(back, type(value)), f"{shape}: {back!r} is not {value!r}"
    assert await ctx.step("untyped", lambda: {"orders": [models.ORDER]}) == {"orders": [models.WRITTEN]}
    await ctx.sleep("replay", 0.01)
    return [*(written for _, _, written in cases), {"orders": [models.WRITTEN]}]


async def refused(ctx, input):
    messages = []
    for shape, value, part in standard.REFUSED + models.REFUSED:
        try:
            messages.append([part, repr(await ctx.step("refused", body_for(shape, value)))])
        except Failure as failure:
            messages.append([part, str(failure)])
    return messages


async def echo(ctx, input):
    return input


async def family(ctx, input):
    sent = Input("echo", Renamed(user_name="Ada"), input.shelf, input.wait)
    assert await ctx.child("values", sent, Input) == sent
    await ctx.send_event(ctx.info().id, "note", sent)
    assert (await ctx.wait_for_event("note", Input)).payload == sent
    refusals = []
    for operation in [ctx.child("values", Hidden(note="a")), ctx.publish("login", Login(key="swordfish"))]:
        try:
            await operation
        except Failure as failure:
            refusals.append(failure.message)
    return [repr(input.shelf.box.item), sent.renamed, sent.wait, refusals]


def use_native_modules():
    text = b'{"first": "use", "of": ["each", "module"]}'
    pattern = pydantic_core.SchemaValidator(pydantic_core.core_schema.str_schema(pattern="^[a-z]+$"))
    return [jiter.from_json(text), pydantic_core.from_json(text), pattern.validate_python("word")]


async def seeds(ctx, input):
    """Live, a body is the first to use the modules. In the replay, handler code is."""
    await ctx.step("first", use_native_modules)
    use_native_modules()
    drawn = random.random()
    live = await ctx.step("live", lambda: drawn)
    await ctx.sleep("replay", 0.01)
    return [live, drawn]


@handler
async def main(ctx: Context, input: Input):
    return await {case.__name__: case for case in [kept, refused, echo, family, seeds]}[input.case](ctx, input)
