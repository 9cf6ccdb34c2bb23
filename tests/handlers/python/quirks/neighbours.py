"""Cases in which one attempt stops, and others share something with it. `tests/python/neighbours.rs` drives them."""

import asyncio
import contextvars
import gc
from contextlib import AsyncExitStack, asynccontextmanager

from sides import code_of, fetch, url

from stepwell import Failure, http


async def lose(ctx, body, has_begun):
    """Abandons the body's step, once the body has set the event."""
    await ctx.race(ctx.step("lose", body), ctx.step("win", has_begun.wait))


async def hashed_gathers(ctx):
    async def in_a_body():
        (done,), _ = await asyncio.wait([asyncio.gather(asyncio.gather(asyncio.sleep(0, "body")))])
        return done.result()

    both = asyncio.gather(ctx.step("one", int, "1"), asyncio.gather(ctx.step("two", int, "2")))
    return [await ctx.race(both, ctx.wait_for_event("never")), await ctx.step("body", in_a_body)]


async def stopped_generators(ctx):
    slots, has_begun, closed, kept = asyncio.Semaphore(3), asyncio.Event(), [], []

    async def hold(name):
        async with slots:
            try:
                yield
            finally:
                await asyncio.sleep(0)
                closed.append([name, await code_of(fetch("/echo"))])

    async def in_a_traceback():
        generator = hold("traceback")
        async for _ in generator:
            await asyncio.sleep(3600)

    async def body():
        cycle = [hold("cycle")]
        cycle.append(cycle)
        await anext(cycle[0])
        kept.append(asyncio.create_task(in_a_traceback()))
        await asyncio.sleep(0)
        async for _ in hold("dropped"):
            has_begun.set()
            await asyncio.wait(kept)

    async def take_all():
        await has_begun.wait()
        for _ in range(3):
            await slots.acquire()
        return sorted(closed)

    neighbour = asyncio.create_task(ctx.step("take", take_all, attempts=1))
    await lose(ctx, body, has_begun)
    gc.collect()
    return await neighbour


async def generators_of_a_success(ctx):
    stack, seen, kept = AsyncExitStack(), [], []

    async def numbers(name):
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            seen.append(name)

    async def begin():
        await stack.enter_async_context(asynccontextmanager(numbers)("client"))
        asyncio.create_task(asyncio.sleep(3600))
        cycle = [numbers("collected in the handler's turn")]
        kept.append(cycle)
        cycle.append(cycle)
        await anext(cycle[0])
        async for _ in numbers("left early"):
            break

    async def end():
        seen.append("next step")
        await stack.aclose()
        return seen

    await ctx.step("begin", begin)
    kept.clear()
    gc.collect()
    return await ctx.step("end", end)


async def shared_gathers(ctx):
    lock, has_begun, is_over, shared = asyncio.Lock(), asyncio.Event(), asyncio.Event(), []

    async def own():
        shared.append(asyncio.create_task(is_over.wait()))
        return await shared[0]

    async def gather_a_neighbour_s():
        has_begun.set()
        await asyncio.gather(shared[0], asyncio.sleep(3600))

    async def under_the_lock(awaitable):
        async with lock:
            has_begun.set()
            await awaitable()

    async def finish():
        async with lock:
            is_over.set()
        return await asyncio.gather(shared[0], of_the_handler)

    of_the_handler = asyncio.create_task(ctx.step("own", own, attempts=1))
    gathered = asyncio.gather(of_the_handler)
    await asyncio.sleep(0)
    for body in (
        gather_a_neighbour_s,
        lambda: under_the_lock(lambda: asyncio.gather(of_the_handler)),
        lambda: under_the_lock(lambda: gathered),
    ):
        has_begun.clear()
        await lose(ctx, body, has_begun)
    return await ctx.step("finish", finish, attempts=1)


async def shared_timer(ctx):
    """As in a rate limiter, whoever leaves the queue sets the one timer for those who still wait."""
    waiters, has_begun = [], asyncio.Event()

    async def wait():
        waiters.append(asyncio.get_running_loop().create_future())
        return await waiters[0]

    async def leave():
        try:
            has_begun.set()
            await asyncio.sleep(3600)
        finally:
            asyncio.get_running_loop().call_later(0.001, waiters[0].set_result, "admitted")

    neighbour = asyncio.create_task(ctx.step("wait", wait, attempts=1))
    await asyncio.sleep(0)
    await lose(ctx, leave, has_begun)
    return await neighbour


async def detached_callbacks(ctx):
    async def body():
        loop = asyncio.get_running_loop()
        soon, later = loop.create_future(), loop.create_future()
        loop.call_soon(soon.set_result, "soon", context=contextvars.Context())
        loop.call_later(0.001, later.set_result, "later", context=contextvars.Context())
        return [await soon, await later]

    return await ctx.step("detach", body, attempts=1)


async def refused_success(ctx):
    tasks = []

    def too_large():
        tasks.append(asyncio.create_task(asyncio.sleep(3600)))
        return "x" * (2 << 20)

    async def watch():
        await asyncio.wait(tasks)
        return tasks[0].cancelled()

    return await asyncio.gather(code_of(ctx.step("large", too_large, attempts=1)), ctx.step("watch", watch))


async def interrupted_neighbours(ctx):
    has_begun, has_stopped, shared = asyncio.Event(), asyncio.Event(), {}

    async def own():
        shared.update(reply=await http.get(url("/stall")), task=asyncio.create_task(asyncio.sleep(3600)))
        has_begun.set()
        try:
            await asyncio.sleep(3600)
        finally:
            has_stopped.set()

    async def await_the_task():
        await has_stopped.wait()
        await asyncio.shield(shared["task"])

    async def read_the_reply():
        await has_stopped.wait()
        try:
            await shared["reply"].text()
        except Failure as failure:
            return [failure.code, failure.retryable]

    neighbours = asyncio.gather(
        code_of(ctx.step("task", await_the_task, attempts=1)), ctx.step("reply", read_the_reply, attempts=1)
    )
    await lose(ctx, own, has_begun)
    return await neighbours
