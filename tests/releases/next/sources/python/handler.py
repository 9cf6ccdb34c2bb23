"""Uses what the SDK gained in release 2. By its input, the handler is an order, an account or a webhook."""

import asyncio
from datetime import timedelta
from typing import Any

from stepwell import Blob, CallOptions, Context, Failure, Start, WebhookReply, WebhookRequest, attempt, handler, http

ACCOUNT = Start(handler="frozen", input={}, labels={"kind": "account"}, priority=5)


async def account(ctx: Context) -> int:
    """Adds up the amounts that it is asked to, until the event `close`."""
    total = 0

    async def add(amount: int) -> int:
        nonlocal total
        if amount == 0:
            raise Failure("nothing", "the amount is 0")
        total += await ctx.step("book", lambda: amount)
        ctx.set_state("total", total)
        return total

    ctx.on_ask("add", add)
    await ctx.wait_for_event("close")
    await ctx.finish_asks()
    return total


async def webhook(ctx: Context, request: WebhookRequest) -> WebhookReply:
    if not await ctx.step("verify", lambda: request.headers.get("x-signature") == attempt().secret("key")):
        return WebhookReply(status=401, body="forged")
    total = await ctx.ask(request.query["account"], "add", request.json(dict[str, int])["amount"], int, start=ACCOUNT)
    return WebhookReply(status=200, headers={"x-method": request.method}, body={"total": total})


async def endless() -> None:
    await asyncio.sleep(60)


async def fetch_price() -> int:
    return await (await http.get("https://shop.example/old")).json(int)


async def price(ctx: Context, item: str) -> int:
    cents = await ctx.step("price", fetch_price, throttle="shop", throttle_key=item)
    return await ctx.step("check", lambda: cents)


async def write(item: str) -> Blob:
    return await attempt().put_blob(f"{item},4.20", type="text/csv")


async def read(blob: Blob) -> str:
    return await (await attempt().get_blob(blob, range=(5, 9))).text()


async def order(ctx: Context, item: str) -> object:
    ctx.set_label("item", item)
    ctx.set_state("draft", True)
    winner = await ctx.race(ctx.step("endless", endless), price(ctx, item))

    written = await ctx.step("write", write, item)
    options = CallOptions(queue="backend", heartbeat=10, attempts=2, delay=1)
    text = await ctx.step("read", read, await ctx.call("print", written, Blob, **options))

    reply = await ctx.ask("peer", "add", 5, int, start=ACCOUNT, idempotency_key="once", timeout=timedelta(hours=1))
    state = await ctx.get_state("peer", dict[str, int])
    await ctx.send_event("peer", "close", idempotency_key="close")
    link = await ctx.create_link("peer", ttl=3600)
    hook = await ctx.create_hook("approved", once=True)
    ctx.set_label("item", None)
    ctx.set_state("draft", None)
    return {
        "winner": winner,
        "blobs": [written, text],
        "peer": [reply, state],
        "urls": ["/links/" in link, "/hooks/" in hook],
        "total": await account(ctx),
    }


@handler
async def frozen(ctx: Context, input: dict[str, Any]) -> object:
    if "method" in input:
        fields = {name: input[name] for name in ("method", "headers", "query", "body")}
        return await webhook(ctx, WebhookRequest(**fields))
    return await (order(ctx, input["item"]) if "item" in input else account(ctx))
