"""Asks, state and requests, read as the handler's own types."""

import asyncio
import base64
import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from stepwell import Context, Failure, WebhookReply, WebhookRequest


class Item(NamedTuple):
    item: str
    quantity: int


@dataclass
class Cart:
    total: int


class Shop:
    def __init__(self) -> None:
        self.cart, self.is_full = Cart(0), asyncio.Event()

    async def add(self, ctx: Context, line: "Item") -> Cart:
        if line.quantity == 0:
            raise Failure("empty-line", "the count is 0", details=line)
        self.cart.total += await ctx.step("reserve", lambda: line.quantity)
        ctx.set_state("total", self.cart.total)
        if self.cart.total >= 3:
            self.is_full.set()
        return self.cart


async def keeps_a_cart(ctx: Context) -> int:
    shop = Shop()
    ctx.on_ask("add", partial(shop.add, ctx))
    ctx.on_ask("ratio", lambda: math.nan)
    await shop.is_full.wait()
    await ctx.finish_asks()
    return shop.cart.total


async def asks_a_cart(ctx: Context) -> list[int | str]:
    line = Item("tea", 1)
    reply = await ctx.ask("cart", "add", line, Cart, start={"handler": "quirks", "input": "keeps-a-cart"})
    results: list[int | str] = [reply.total, (await ctx.get_state("cart", Cart)).total]
    for unfit in (ctx.ask("cart", "add", line, Item), ctx.get_state("cart", Item)):
        try:
            await unfit
        except Failure as failure:
            results.append(failure.code)
    return results


async def answers_wrongly(ctx: Context) -> None:
    ctx.on_ask("finish", ctx.finish_asks)
    ctx.on_ask("parse", int)
    await ctx.wait_for_event("go")


async def echoes_requests(ctx: Context) -> list[WebhookReply]:
    await ctx.create_hook("request")
    return [echo((await ctx.wait_for_event("request", WebhookRequest)).payload) for _ in range(5)]


def echo(request: WebhookRequest) -> WebhookReply:
    try:
        line = request.json(Item)
        return WebhookReply(
            status=200, body={"item": line.item, "count": line.quantity, "bytes": len(request.body_bytes)}
        )
    except Failure as failure:
        headers = {"x-seen": f"{request.method} {request.headers['x-kind']} {failure.code}"}
        return WebhookReply(status=400, headers=headers, body_base64=base64.b64encode(request.body_bytes).decode())
