"""Uses most of the SDK. The handler is also its own child, which continues as new until `rounds` is 0."""

import asyncio
import random
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from stepwell import Context, Failure, StepOptions, attempt, handler, http


@dataclass
class Order:
    item: str = ""
    rounds: int | None = None


async def charge(item: str) -> tuple[Decimal, int, str, int, str]:
    reply = await http.post("https://shop.example/charge", json=item, headers={"idempotency-key": attempt().key})
    receipt = await reply.json(dict[str, str])
    stock = await http.get("https://shop.example/stock", any_status=True)
    attempt().report_usage("cents", 42)
    attempt().emit("charged")
    return Decimal(receipt["paid"]), stock.status, await stock.text(), attempt().number, attempt().secret("key")


def refuse() -> None:
    raise Failure("refused", "no", details=[1])


@handler
async def frozen(ctx: Context, order: Order) -> object:
    info = ctx.info()
    if order.rounds == 0:
        return [info.parent, (await ctx.wait_for_event("go")).payload]
    if order.rounds:
        ctx.continue_as_new(Order(rounds=order.rounds - 1))
    ctx.report_status("charging")
    ctx.report_progress("order", 1, 2)
    ctx.report_usage("orders", 1)
    retries = StepOptions(attempts=2, delay=timedelta(hours=1), backoff=2, timeout=3600, on_exhausted="block")
    paid = await ctx.step("charge", charge, order.item, **retries, fingerprint=order.item, interrupt_on="stop")
    (failure,) = await asyncio.gather(ctx.step("refuse", refuse), return_exceptions=True)
    async with asyncio.TaskGroup() as group:
        mapped = group.create_task(ctx.map([1, 2], 1, lambda number: ctx.step("double", lambda: number * 2)))
        single = group.create_task(ctx.step("double", lambda number: number * 2, 3))

    asking = ctx.wait_for_event("approval", bool, name="ask", prompt="Ship it?")
    index, approval = await ctx.race(asking, ctx.sleep("deadline", timedelta(days=2)))
    notes = await ctx.take_events("note", str, limit=5)
    missing = await ctx.wait_for_event("never", timeout=3600)
    await ctx.sleep_until("until", approval.accepted_at + timedelta(hours=2))
    await asyncio.sleep(1)

    child = await ctx.start_child(info.handler, Order(rounds=1), id="kid", labels={"a": "b"}, budget={"cents": 9})
    await ctx.send_event(child, "go", 7)
    output = await ctx.await_child(child, list)
    hook = await ctx.create_hook("called", key_header="x-delivery")
    await ctx.publish("shipped", order.item)
    return {
        "info": [info.id, info.handler, info.namespace, ctx.config("currency"), ctx.patched("new"), "/hooks/" in hook],
        "steps": [paid, paid[0] * 2, mapped.result(), single.result()],
        "failure": [isinstance(failure, Failure), failure.code, failure.message, failure.retryable, failure.details],
        "events": [index, approval.payload, notes[0].payload, missing],
        "child": [child, output],
        "now": [datetime.now(zone).replace(microsecond=0) for zone in (UTC, ZoneInfo("Asia/Tokyo"))],
        "random": [random.random(), random.randrange(1000), uuid.uuid4()],
    }
