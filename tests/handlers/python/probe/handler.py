"""Does what its input says, and returns the results. `tests/README.md` lists the operations."""

import asyncio
import itertools
import json
import os
import random
import secrets
import time
import uuid
from collections import defaultdict
from datetime import UTC, datetime

from stepwell import Failure, attempt, handler, http

results = []
replies = []
flags = defaultdict(asyncio.Event)
woken = asyncio.Event()


@handler
async def probe(ctx, input):
    is_request = isinstance(input, dict) and "method" in input
    if is_request or input is None:
        ops = json.loads((is_request and input.get("query", {}).get("ops")) or ctx.config("ops") or "[]")
    else:
        ops = input
    for op in ops:
        results.append(await run(ctx, op))
    for op in json.loads(ctx.config("more") or "[]"):
        results.append(await run(ctx, op))
    if not is_request:
        return results
    return replies[-1] if replies else {"status": 200, "body": {"request": input, "results": results}}


async def run(ctx, op):
    """Only `fail` and `on_failure` raise. Every other failure is a result."""
    match op["op"]:
        case "fail":
            raise Failure("failed", op.get("message", "the probe was told to fail"))
        case "all":
            return await asyncio.gather(*(run(ctx, inner) for inner in op["ops"]))
        case "race":
            index, result = await ctx.race(*(run(ctx, inner) for inner in op["ops"]))
            return {"index": index, "result": result}
        case "map":
            return await ctx.map(op["ops"], op["limit"], lambda inner: run(ctx, inner))
        case "patched":
            is_new = ctx.patched(op.get("name", op["op"]))
            return [is_new, *[await run(ctx, inner) for inner in op.get("ops" if is_new else "else", [])]]
        case "repeat":
            return [await run(ctx, inner) for _ in range(op["times"]) for inner in op["ops"]]
    try:
        return await single(ctx, op)
    except Failure as failure:
        if op.get("on_failure") is not None:
            for inner in op["on_failure"]:
                await run(ctx, inner)
            raise
        return {"error": failure.code, "message": failure.message}


def seconds(op, key):
    return op[key] / 1000 if key in op else None


def step_options(op):
    keys = ("attempts", "backoff", "on_exhausted", "fingerprint", "interrupt_on", "throttle", "throttle_key")
    options = {key: op.get(key) for key in keys}
    return options | {"delay": seconds(op, "delay_ms"), "timeout": seconds(op, "timeout_ms")}


def send_options(op):
    return {"start": op.get("start"), "idempotency_key": op.get("idempotency_key")}


def or_last(value):
    if value != "$last":
        return value
    return results[-1] if results else None


async def single(ctx, op):
    name, timeout = op.get("name", op["op"]), seconds(op, "timeout_ms")
    match op["op"]:
        case "step" | "echo":
            value = list(results) if op["op"] == "echo" else op.get("value")
            work = body_with_clean_up if "clean_up" in op else body
            return await ctx.step(name, work, ctx, op, value, **step_options(op))
        case "call":
            options = step_options(op) | {"queue": op.get("queue"), "heartbeat": seconds(op, "heartbeat_ms")}
            return await ctx.call(op["task"], or_last(op.get("input")), **options)
        case "put-blob" | "get-blob" | "send-blob":
            work = {"put-blob": put_blob, "get-blob": get_blob, "send-blob": send_blob}[op["op"]]
            return await ctx.step(name, work, op, or_last(op.get("blob")), **step_options(op))
        case "fetch":
            return await (await http.get(op["url"])).text()
        case "wait":
            event = await ctx.wait_for_event(op["type"], name=name, timeout=timeout, prompt=op.get("prompt"))
            return event and {"payload": event.payload}
        case "take":
            return [event.payload for event in await ctx.take_events(op["type"], name=name, limit=op.get("limit"))]
        case "sleep":
            return await ctx.sleep(name, op["ms"] / 1000)
        case "publish":
            return await ctx.publish(op["topic"], op.get("payload"))
        case "status":
            return ctx.report_status(op["message"])
        case "label":
            return ctx.set_label(op["label"], op.get("value"))
        case "progress":
            return ctx.report_progress(name, op.get("current"), op.get("total"))
        case "usage":
            return report_usage(ctx, op)
        case "child" | "start-child":
            keys = ("id", "detached", "budget", "concurrency_key", "concurrency_limit", "priority")
            options = {key: op.get(key) for key in keys}
            start = ctx.child if op["op"] == "child" else ctx.start_child
            return await start(op["handler"], op.get("input"), name=name, **options)
        case "await-child":
            return await ctx.await_child(op["run"], name=name)
        case "cancel-child":
            return await ctx.cancel_child(op["run"], name=name)
        case "send":
            return await ctx.send_event(op["run"], op["type"], op.get("payload"), name=name, **send_options(op))
        case "ask":
            return await ctx.ask(
                op["run"], op["type"], op.get("payload"), name=name, timeout=timeout, **send_options(op)
            )
        case "on_ask":
            return listen(ctx, op)
        case "woken":
            await woken.wait()
            return None
        case "finish_asks":
            return await ctx.finish_asks()
        case "state":
            return ctx.set_state(op["key"], op.get("value"))
        case "get_state":
            return await ctx.get_state(op["run"], name=name)
        case "link":
            return await ctx.create_link(op["run"], name=name, ttl=seconds(op, "ttl_ms"))
        case "reply":
            return replies.append(op.get("value"))
        case "hook":
            return await ctx.create_hook(
                op["type"], name=name, key_header=op.get("key_header"), once=op.get("once", False)
            )
        case "continue":
            ctx.continue_as_new(op.get("ops"), latest_version=op.get("latest_version", False))
        case "id":
            return ctx.info().id
        case "parent":
            return ctx.info().parent
        case "entropy":
            return {"now": time.time_ns() // 1_000_000, "random": random.random()}
        case "note":
            results.append(f"{name} {time.time_ns() // 1_000_000} {uuid.uuid4()} {random.random()}")
            return print(results[-1])
        case "uuid":
            return str(uuid.uuid4())
        case "draws":
            return draws()
        case "clocks":
            return [datetime.now(UTC).isoformat(), time.monotonic_ns() // 1_000_000]
        case "print":
            return print(op["text"])
        case "set-flag":
            return flags[op["flag"]].set()
        case "await-flag":
            await flags[op["flag"]].wait()
            return None
        case "churn":
            while True:
                await asyncio.sleep(0)
        case "spin":
            while True:
                pass
        case "alloc":
            hoard = []
            while True:
                hoard.append(b"x" * (1 << 20 | len(hoard)))
        case "trap":
            os.abort()
    raise Failure("unknown-op", f"there is no operation {op['op']!r}")


def listen(ctx, op):
    calls = itertools.count(1)

    async def answer(payload):
        count, orders = next(calls), op | payload if isinstance(payload, dict) else op
        done = [await run(ctx, inner) for inner in orders.get("ops", [])]
        if op.get("wake"):
            woken.set()
        if op.get("bug"):
            raise ValueError("the answer was told to have a bug")
        if "refuse" in orders:
            raise Failure(orders["refuse"], "refused")
        return {"payload": payload, "count": count, "results": done}

    ctx.on_ask(op["type"], answer)


def draws():
    """Each of these consumes the host's random bytes in its own way."""
    deck = list(range(8))
    random.shuffle(deck)
    own = random.Random()
    numbers = [random.random(), random.randrange(1000), random.getrandbits(40), own.random()]
    return [deck, *numbers, random.choice("abcde"), os.urandom(5).hex(), secrets.token_hex(3)]


def report_usage(reporter, op):
    for metric, amount in op.get("usage", {}).items():
        reporter.report_usage(metric, amount)


async def body_with_clean_up(ctx, op, value):
    try:
        return await body(ctx, op, value)
    except asyncio.CancelledError:
        cleaned = [await run(ctx, inner) for inner in op["clean_up"]]
        print(json.dumps({"stopped": op.get("name", op["op"]), "results": cleaned}))
        raise


async def body(ctx, op, value):
    for first in op.get("first", []):
        await run(ctx, first)
    report_usage(attempt(), op)
    for chunk in op.get("emit", []):
        attempt().emit(chunk)
    if op.get("work_ms"):
        await asyncio.sleep(op["work_ms"] / 1000)
    if "size" in op:
        value = "x" * op["size"]
    if "url" in op:
        headers = {"idempotency-key": attempt().key, **op.get("headers", {})}
        try:
            value = await (await http.post(op["url"], headers=headers, json=value)).text()
        except Failure as failure:
            failure.retryable |= failure.code.removeprefix("http-").isdigit()
            raise
    if "secret" in op:
        value = len(attempt().secret(op["secret"]))
    if attempt().number <= op.get("fail", 0):
        raise Failure("failed", f"attempt {attempt().number} was told to fail", retryable=not op.get("permanent"))
    if "do" in op:
        return await single(ctx, {"op": op["do"]} if isinstance(op["do"], str) else op["do"])
    return value


def pattern(count):
    """Byte i is `i % 251`."""
    chunk = bytes(range(251)) * 512
    for start in range(0, count, len(chunk)):
        yield chunk[: count - start]


async def put_blob(op, blob):
    if "text" in op:
        data = op["text"]
    elif "bytes" in op:
        data = pattern(op["bytes"])
    else:
        data = await (http.get(op["url"]) if "url" in op else attempt().get_blob(blob))
    return await attempt().put_blob(data, type=op.get("type"))


async def get_blob(op, blob):
    reply = await attempt().get_blob(blob, range=op.get("range"))
    count, head, tail = 0, b"", b""
    async for chunk in reply.chunks():
        count += len(chunk)
        head += chunk[: 64 - len(head)]
        tail = (tail + chunk[-64:])[-64:]
    return {"bytes": count, "type": reply.headers["content-type"], "head": head.hex(), "tail": tail.hex()}


async def send_blob(op, blob):
    return await (await http.post(op["url"], blob=blob)).text()
