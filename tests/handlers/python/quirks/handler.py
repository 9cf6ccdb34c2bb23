"""Python's own traps, and what the probe has no word for. The input names a case."""

import asyncio
import json
import logging
import random
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import carriers
import neighbours
import sides
import typed

from stepwell import Failure, attempt, handler, http


@handler
async def quirks(ctx, case: str):
    cases = vars(carriers) | vars(sides) | vars(neighbours) | vars(typed) | globals()
    return await cases[case.replace("-", "_")](ctx)


async def twice(ctx, seen):
    """A step keeps what the live run saw, to set beside what a replay sees."""
    recorded = await ctx.step("record", lambda: seen)
    await ctx.wait_for_event("go")
    return {"seen": seen, "recorded": recorded}


def throw(error):
    raise error


def explode():
    raise ValueError("out of range")


async def get_json(ctx):
    async def get():
        return await (await http.get(ctx.config("url"))).json()

    return await ctx.step("get", get)


async def unread_replies(ctx):
    async def post():
        codes = Counter()
        for _ in range(300):
            try:
                await http.post(ctx.config("url"))
                codes["ok"] += 1
            except Failure as failure:
                codes[failure.code] += 1
        return dict(codes)

    return await ctx.step("post", post, attempts=1)


async def odd_requests(ctx):
    async def send():
        url = ctx.config("url")
        await http.get(f"{url}#part?", params={"q": 1}, headers={"x-bytes": b"abc"})
        await http.get(url, params={"q": None, "r": [1, None]}, headers={"x-none": None})
        try:
            return await (await http.post(url, json=1, body="two")).json()
        except Failure as failure:
            return failure.code

    return await ctx.step("send", send, attempts=1)


async def two_stuck_bodies(ctx):
    steps = [ctx.step("stuck", asyncio.Event().wait, attempts=1) for _ in range(2)]
    return [failure.code for failure in await asyncio.gather(*steps, return_exceptions=True)]


async def against(ctx, racer):
    await ctx.race(racer, ctx.wait_for_event("stop"))
    await ctx.wait_for_event("end")


async def losing_map(ctx):
    begun = []

    async def work(item):
        begun.append(item)
        await ctx.wait_for_event("item")

    await against(ctx, ctx.map([1, 2, 3], 1, work))
    return begun


async def losing_sleeper(ctx):
    async def sleeper():
        await asyncio.sleep(1)
        ctx.continue_as_new("info")

    await against(ctx, sleeper())
    return "not continued"


async def each_request(ctx, exchange):
    results = []
    for request in json.loads(ctx.config("requests")):
        try:
            results.append(await ctx.step("exchange", exchange, request, attempts=1))
        except Failure as failure:
            results.append({"error": failure.code, "message": failure.message})
    return results


async def exchanges(ctx):
    async def exchange(request):
        read = request.pop("read", "text")
        reply = await http.request(request.pop("method", "GET"), request.pop("url"), **request)
        headers = [name for name in ("content-encoding", "content-length", "stepwell-extra") if name in reply.headers]
        if read == "lines":
            body = [line async for line in reply.lines()]
        else:
            body = list(await reply.read()) if read == "bytes" else await getattr(reply, read)()
        return {"status": reply.status, "url": reply.url, "headers": headers, "body": body}

    return await each_request(ctx, exchange)


async def with_httpx(ctx):
    import httpx

    from stepwell.httpx import Transport

    async def exchange(request):
        timeout = httpx.Timeout(60, read=request.get("timeout", 60))
        try:
            async with httpx.AsyncClient(transport=Transport(), timeout=timeout) as client:
                if request.get("read") != "raw":
                    return {"body": (await client.get(request["url"])).text}
                async with client.stream("GET", request["url"]) as reply:
                    return {"body": [byte async for chunk in reply.aiter_raw() for byte in chunk]}
        except httpx.TransportError as error:
            assert isinstance(error, Failure) and error.request.url == request["url"]
            kinds = ["ConnectError", "ReadError", "ReadTimeout"]
            return {
                "error": error.code,
                "kind": next(kind for kind in kinds if isinstance(error, getattr(httpx, kind))),
            }

    return await each_request(ctx, exchange)


async def first_chunk(ctx):
    async def read():
        return (await anext((await http.get(ctx.config("url"))).chunks())).decode()

    chunk = await ctx.step("read", read)
    await ctx.wait_for_event("go")
    return chunk


async def info(ctx):
    return [ctx.info().id, ctx.info().handler, ctx.info().namespace, ctx.config("colour"), ctx.config("missing")]


async def reads_what_a_body_wrote(ctx):
    marks = []
    await ctx.step("mark", marks.append, 1)
    await ctx.step("live" if marks else "replayed", lambda: None)
    return (await ctx.wait_for_event("go")).payload


async def leaks_a_wait(ctx):
    tasks = map(asyncio.create_task, [ctx.wait_for_event("go"), ctx.sleep("timer", 0)])
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)


async def bad_option(ctx):
    await ctx.step("never", lambda: None, attempts=0)


async def stray_request(ctx):
    await http.get("http://127.0.0.1")


async def left_over_wait(ctx):
    await leaks_a_wait(ctx)
    return (await ctx.wait_for_event("go")).payload


async def waits_for_nothing(ctx):
    await asyncio.Event().wait()


async def nan(ctx):
    try:
        await ctx.step("nan", lambda: [None, [float("nan")]])
    except Failure as failure:
        return str(failure)


async def long_failure(ctx):
    raise Failure("long", "é" * 50_000, details="d" * 50_000)


async def retry_after(ctx):
    await ctx.step("call", throw, Failure("busy", "later", retry_after=timedelta(hours=1)))


async def keys(ctx):
    def key():
        return attempt().key if attempt().number > 1 else throw(Failure("key", attempt().key, retryable=True))

    return [await ctx.step("key", key, delay=0), await ctx.step("key", key, delay=0)]


async def sleep_until(ctx):
    await ctx.sleep_until("past", datetime.fromtimestamp(0, UTC))
    await ctx.sleep_until("far", datetime(2100, 1, 1))
    return int(time.time())


async def kibibytes(ctx):
    steps, size = int(ctx.config("steps")), int(ctx.config("size"))
    for step in range(steps):
        await ctx.step("fill", str(step).ljust, 1024 * size, "x")
    return steps


async def order(ctx):
    seen, hoard = [], []

    async def work(seconds):
        # What a body allocates moves every later address, and replay skips it.
        hoard.extend(asyncio.create_task(asyncio.sleep(0)) for _ in range(random.randrange(50)))
        await asyncio.sleep(seconds)

    async def worker(name, seconds):
        for turn in range(3):
            await ctx.step(name, work, seconds * turn)
            seen.append(name)
        return name

    async with asyncio.TaskGroup() as group:
        for name, seconds in [("a", 0.006), ("b", 0), ("c", 0.003)]:
            group.create_task(worker(name, seconds))
    done, _ = await asyncio.wait([asyncio.create_task(worker(name, 0)) for name in "defghijk"])
    seen += [task.result() for task in done]
    seen += [await one for one in asyncio.as_completed([worker(name, 0) for name in "lmnop"])]
    return await twice(ctx, seen)


async def draws(ctx):
    def draw():
        return [random.random(), str(uuid.uuid4())]

    first = draw()
    await ctx.step("draw", draw)
    return await twice(ctx, first + draw())


async def body_error(ctx):
    try:
        await ctx.step("explode", explode, attempts=1)
    except Exception as error:
        return await twice(ctx, [isinstance(error, Failure), error.code, error.message, error.stack])


async def exception(ctx):
    await ctx.step("first", lambda: 1)
    explode()


async def not_json(ctx):
    return {"found": object()}


async def timers(ctx):
    began, loop = time.time_ns(), asyncio.get_running_loop()
    loop.call_later(0.005, explode).cancel()
    await asyncio.sleep(604_800)
    await ctx.step("leaves-a-timer", lambda: loop.call_later(60, explode) and None)
    await ctx.wait_for_event("go")
    return (time.time_ns() - began) // 1_000_000


async def timeouts(ctx):
    seen = []
    try:
        await asyncio.wait_for(ctx.wait_for_event("go"), 60)
    except TimeoutError:
        seen.append("wait_for")
    try:
        async with asyncio.timeout(60):
            await ctx.wait_for_event("go")
    except TimeoutError:
        seen.append("timeout")
    return [*seen, (await asyncio.wait_for(ctx.wait_for_event("go"), 60)).payload]


async def task_group_failure(ctx):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.wait_for_event("never"))
        group.create_task(ctx.step("refuse", throw, Failure("declined", "no funds")))


async def ordinary_code(ctx):
    import decimal
    import importlib
    from zoneinfo import ZoneInfo

    logging.warning("from %s", "logging")
    noon = datetime.strptime("4 July 2027 12:00", "%d %B %Y %H:%M").replace(tzinfo=ZoneInfo("Europe/Paris"))
    unforeseen = importlib.import_module("statistics")
    return [noon.isoformat(), decimal.Decimal("0.1") * 3, unforeseen.median([1, 5, 9]), uuid.uuid4().version]


async def ctypes(ctx):
    import ctypes

    return ctypes.sizeof(ctypes.c_int)


@dataclass
class Line:
    item: str
    due: datetime
    count: int = 1


async def dataclasses(ctx):
    def double(line: Line) -> list[Line]:
        return [line, line]

    try:
        await ctx.wait_for_event("go", Line)
    except Failure as failure:
        refusal = [failure.code, failure.message, failure.details]
    lines = await ctx.step("double", double, (await ctx.wait_for_event("go", Line)).payload)
    return [refusal, lines[1].due.year, lines[0]]
