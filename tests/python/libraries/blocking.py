"""What a blocking call does to the other bodies. A meeting ends only if its requests are open together."""

import asyncio
import threading
import time

import anyio
import httpx
from harness import api, case, equal, flow, raises

from stepwell import http

client = httpx.Client(timeout=None)
lock = threading.Lock()


def meet(key, of):
    return client.get(api(f"/meet?key={key}&of={of}")).text


@flow
async def blocking_bodies_run_side_by_side(ctx, _):
    async def awaiting():
        return await (await http.get(api("/meet?key=bodies&of=5"))).text()

    return await asyncio.gather(*(ctx.step("block", meet, "bodies", 5) for _ in range(4)), ctx.step("await", awaiting))


@flow
async def the_most_blocking_bodies_fit_the_stack(ctx, _):
    def echo(number):
        return int(client.get(api(f"/reply?body={number}")).text)

    return await asyncio.gather(*(ctx.step("echo", echo, number, attempts=1) for number in range(256))) == [*range(256)]


@flow
async def a_lock_that_is_held_across_a_request_excludes(ctx, _):
    inside = []

    def guarded():
        with lock:
            inside.append(1)
            client.get(api())
            return [len(inside), inside.pop()][0]

    return await asyncio.gather(*(ctx.step("guarded", guarded, attempts=1) for _ in range(3)))


@flow
async def a_sleeping_body_lets_the_others_run(ctx, _):
    woken = []

    def sleeper():
        while not woken:
            time.sleep(0.001)
        return "woken"

    return await asyncio.gather(ctx.step("sleep", sleeper), ctx.step("wake", woken.append, 1))


@flow
async def a_step_s_timeout_ends_a_blocking_call(ctx, _):
    await ctx.step("wait", lambda: client.get(api("/silent")), timeout=0.1, attempts=1)


@case
async def the_body_s_own_tasks_wait_as_in_asyncio():
    order = []

    async def work(name):
        order.append(name)
        client.get(api())
        order.append(name)

    await asyncio.gather(work("a"), work("b"))
    equal(order, ["a", "a", "b", "b"])


@case
async def calls_in_threads_run_side_by_side():
    calls = [asyncio.to_thread(meet, "threads", 2), anyio.to_thread.run_sync(meet, "threads", 2)]
    equal(await asyncio.gather(*calls), ["met", "met"])


@case
async def a_call_in_a_thread_can_time_out():
    with raises(TimeoutError):
        await asyncio.wait_for(asyncio.to_thread(client.get, api("/silent")), 0.01)


@case
async def a_body_may_end_while_its_thread_blocks():
    asyncio.create_task(asyncio.to_thread(meet, "left", 2))
    await asyncio.sleep(0.01)


@case
def a_body_may_block_on_a_coroutine():
    equal(asyncio.get_event_loop().run_until_complete(asyncio.sleep(0.001, "slept")), "slept")
    assert isinstance(lock, threading.Lock | None)
