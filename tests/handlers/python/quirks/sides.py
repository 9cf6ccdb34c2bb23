"""Cases in which handler code and bodies take turns. `tests/python/turns.rs` drives them, in edition 2."""

import asyncio
import contextvars
import random
import sys
import threading
import time
import uuid
from contextlib import suppress

import httpx

from stepwell import Context, Failure, attempt, http

client = httpx.Client(timeout=None)


def url(path):
    return Context().config("origin") + path


async def fetch(path):
    return await (await http.post(url(path), body=path)).text()


def fetch_blocking(path):
    return client.post(url(path), content=path).text


async def code_of(awaitable):
    try:
        return await awaitable
    except Failure as failure:
        return failure.code


async def shared_future(ctx):
    plain = asyncio.get_running_loop().create_future()
    task = asyncio.create_task(ctx.wait_for_event("go"))

    async def body():
        await fetch("/echo")
        print("waiting")
        await (plain if attempt().number == 1 else task)
        return [await plain, attempt().number, await fetch("/echo")]

    step = asyncio.create_task(ctx.step("await", body, timeout=60, delay=0))
    plain.set_result((await task).payload)
    return await step


async def shared_queue(ctx):
    queue, seen = asyncio.Queue(), []

    async def produce():
        queue.put_nowait("item")
        await fetch("/held")

    async def consume():
        seen.append([await queue.get(), await code_of(ctx.step("in-handler-code", int))])

    consumer = asyncio.create_task(consume())
    await asyncio.gather(ctx.step("produce", produce), consumer)
    return seen


async def shared_lock(ctx):
    lock = asyncio.Lock()

    async def hold():
        async with lock:
            try:
                await fetch("/silent")
            finally:
                await asyncio.sleep(0.001)
                print("a timer has fired")

    async def take():
        async with lock:
            return await fetch("/echo")

    lost = asyncio.create_task(ctx.race(ctx.step("hold", hold), ctx.wait_for_event("go")))
    await asyncio.sleep(0)
    return [await ctx.step("take", take, attempts=1), (await lost)[0]]


async def cancels(ctx):
    async def child(name):
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            print(name, "child")

    async def body(name):
        asyncio.create_task(child(name), context=contextvars.Context())
        try:
            await fetch("/silent")
        except asyncio.CancelledError as cancel:
            attempt().emit("dropped")
            attempt().report_usage("tokens", 1)
            print(name, str(cancel).partition(":")[0], await code_of(fetch("/echo")))
        return "too late"

    async def refuse():
        await ctx.wait_for_event("go")
        raise Failure("declined", "no")

    seen = [(await ctx.race(ctx.step("race", body, "race"), ctx.wait_for_event("go")))[0]]
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.step("group", body, "group"))
            group.create_task(refuse())
    except* Failure:
        seen.append("group")
    try:
        await asyncio.wait_for(ctx.step("wait_for", body, "wait_for"), 60)
    except TimeoutError:
        seen.append("wait_for")
    return [*seen, await code_of(ctx.step("own", body, "own", timeout=60, attempts=1))]


async def stubborn(ctx):
    rounds = []

    async def ignore_cancels():
        try:
            while True:
                rounds.append(1)
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(3600)
        finally:
            print("closed")

    async def watch():
        await fetch("/held")
        for _ in range(1000):
            await asyncio.sleep(0)
        return 1 < len(rounds) < 200

    watcher = asyncio.create_task(ctx.step("watch", watch))
    await ctx.race(ctx.step("ignore", ignore_cancels), ctx.wait_for_event("go"))
    return await watcher


async def shared_batch(ctx):
    batch, flusher, is_full = [], [], asyncio.Event()

    async def flush():
        try:
            await is_full.wait()
            await asyncio.sleep(0.001)
            reply = await fetch("/held")
            for future in batch:
                future.set_result(reply)
            await asyncio.sleep(3600)
        finally:
            print("the flusher has ended")

    async def join(is_last):
        batch.append(future := asyncio.get_running_loop().create_future())
        if is_last:
            is_full.set()
        return await future

    async def await_the_flusher():
        await flusher[0]

    begin = ctx.step("begin", lambda: flusher.append(asyncio.create_task(flush())))
    joins = [ctx.step("join", join, is_last, attempts=1) for is_last in (False, True)]
    loser = ctx.race(ctx.step("lose", await_the_flusher), ctx.wait_for_event("go"))
    _, *replies, _ = await asyncio.gather(begin, *joins, loser)
    return replies


async def failed_attempt(ctx):
    ended = asyncio.Event()

    async def left_running():
        try:
            await fetch("/silent")
        finally:
            ended.set()

    async def fail():
        asyncio.get_running_loop().call_later(0.001, print, "a timer has fired")
        asyncio.create_task(left_running())
        await asyncio.sleep(0)
        raise Failure("declined", "no")

    async def watch():
        await ended.wait()
        await asyncio.sleep(0.01)
        return "ended"

    return await asyncio.gather(ctx.step("watch", watch), code_of(ctx.step("fail", fail)))


async def stuck_body(ctx):
    try:
        await ctx.step("stuck", asyncio.Event().wait, attempts=1)
    except Failure as failure:
        return failure.message


async def leftovers(ctx):
    tasks, served, requests, finished = [], asyncio.Queue(), asyncio.Queue(), asyncio.Event()

    async def serve():
        while True:
            served.put_nowait(await requests.get())

    async def leave(number):
        tasks.append(asyncio.create_task(asyncio.sleep(3600)))
        requests.put_nowait(number)
        await served.get()
        if number < 300:
            await http.get(url("/stall"))

    async def count():
        await finished.wait()
        return sum(not task.done() for task in tasks)

    long = asyncio.create_task(ctx.step("count", count))
    await asyncio.sleep(0)
    await ctx.step("serve", lambda: tasks.append(asyncio.create_task(serve())))
    for number in range(1100):
        await ctx.step("leave", leave, number, attempts=1)
    finished.set()
    return await long


async def unnoticed(ctx):
    def depth():
        try:
            return depth() + 1
        except RecursionError:
            return 0

    def draw():
        return [random.gauss(), str(uuid.uuid7()), str(uuid.uuid1())]

    futures = [asyncio.get_running_loop().create_future() for _ in range(9)]

    async def meddle():
        draw()
        tasks = [asyncio.create_task(asyncio.sleep(3600)) for _ in range(3)]
        assert asyncio.all_tasks() == {asyncio.current_task(), *tasks}
        await asyncio.wait(futures[5:], timeout=0.001)
        asyncio.shield(awaited)
        futures[0].cancel()
        try:
            raise ValueError("the body's own")
        except ValueError:
            fetch_blocking("/held")

    awaited = asyncio.create_task(ctx.wait_for_event("look"))
    step = asyncio.create_task(ctx.step("meddle", meddle, attempts=1))
    await awaited
    seen = {
        "draws": draw(),
        "hash": hash(asyncio.get_running_loop().create_future()),
        "name": asyncio.create_task(asyncio.sleep(0)).get_name(),
        "tasks": [task.get_name() for task in asyncio.all_tasks()],
        "order": [futures.index(future) for future in set(futures)],
        "cancelled": futures[0].cancelled(),
        "time": asyncio.get_running_loop().time(),
        "depth": depth(),
        "exception": repr(sys.exception()),
    }
    await ctx.step("release", fetch, "/echo")
    await step
    recorded = await ctx.step("record", lambda: seen)
    await ctx.wait_for_event("go")
    return {"seen": seen, "recorded": recorded}


async def beside_a_blocking_call(ctx):
    def blocked(call, argument):
        try:
            call(argument)
        except asyncio.CancelledError as cancel:
            print("unwound", attempt().number, str(cancel).partition(":")[0])
            raise

    long = asyncio.create_task(ctx.step("long", fetch_blocking, "/held", attempts=1))
    await ctx.wait_for_event("go")
    seen = [await ctx.step("async", fetch, "/echo"), await ctx.step("sync", fetch_blocking, "/echo")]
    seen.append(await code_of(ctx.step("hang", blocked, fetch_blocking, "/silent", timeout=60, attempts=2, delay=0)))
    seen.append(await long)
    # The handler ends on top of this call.
    asyncio.create_task(ctx.step("sleep", blocked, time.sleep, 3600))
    await ctx.step("last", fetch, "/echo")
    return seen


async def blocking_under_a_lock(ctx):
    lock = threading.Lock()

    def guarded(path):
        with lock:
            return fetch_blocking(path)

    async def contend():
        await ctx.wait_for_event("go")
        with lock:
            return await code_of(ctx.step("in-handler-code", int))

    hung = await code_of(ctx.step("hang", guarded, "/silent", timeout=60, attempts=1))
    return [hung, *await asyncio.gather(ctx.step("guarded", guarded, "/held"), contend())]


async def buried(ctx):
    order = []

    def call(name, wait):
        order.append(f"{name} begins")
        wait()
        order.append(f"{name} ends")

    def until_second_begins():
        while "second begins" not in order:
            time.sleep(0.001)

    def until_released():
        while "released" not in order:
            time.sleep(0.001)

    async def later():
        await ctx.step("outlast", asyncio.sleep, 0.001)
        third = asyncio.create_task(ctx.step("third", call, "third", int))
        await ctx.step("async", fetch, "/echo")
        await ctx.step("release", order.append, "released")
        await third

    first = ctx.step("first", call, "first", until_second_begins)
    await asyncio.gather(first, ctx.step("second", call, "second", until_released), later())
    return order
