"""Throttles under load, and the retry of many runs."""

import asyncio
import bisect
import itertools
import json
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from database import ask, server_seconds

from host import WAIT, Host, content_length, percentiles, postgres, repeat, serving, timed

RATE = {"rate": {"count": 100, "per_ms": 1000}}


class Vendor:
    """Notes when each request arrives, and its idempotency key."""

    def __init__(self) -> None:
        self.url, self.status = "", 200
        self.times: list[float] = []
        self.keys: set[bytes] = set()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                self.times.append(time.perf_counter())
                self.keys.add(head.partition(b"idempotency-key: ")[2].split(b"\r")[0])
                await reader.readexactly(content_length(head))
                writer.write(f"HTTP/1.1 {self.status} Reply\r\ncontent-length: 0\r\n\r\n".encode())
        writer.close()

    def step(self, **options: Any) -> list[Any]:
        return [{"op": "step", "url": self.url, "on_failure": [], **options}]

    def most_in_a_second(self) -> int:
        return max(bisect.bisect_left(self.times, at + 1) - index for index, at in enumerate(self.times))


@asynccontextmanager
async def vendor_of(host: Host) -> AsyncIterator[Vendor]:
    vendor = Vendor()
    server = await asyncio.start_server(vendor.answer, "127.0.0.1", 0)
    vendor.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        await host.deploy("probe", "probe-rust", vendor.url)
        yield vendor
    finally:
        server.close()


async def all_complete(host: Host, runs: int) -> None:
    while await host.has_any("pending", "waiting", "running"):
        await asyncio.sleep(0.5)
    if (counts := await host.call("GET", "/v1/run-counts?retried=false"))["statuses"] != {"completed": runs}:
        raise RuntimeError(f"not all of {runs} runs completed: {counts}")


async def throttle_rate() -> str:
    """10,000 runs at 100 a second on three hosts. The first, which has the duty of granting, is killed on the way."""
    runs = 10_000
    async with postgres() as url, AsyncExitStack() as stack:
        hosts = [await stack.enter_async_context(serving(f"database = '{url}'")) for _ in range(3)]
        vendor, turns = await stack.enter_async_context(vendor_of(hosts[0])), itertools.cycle(hosts)
        await hosts[0].call("PUT", "/v1/throttles/vendor", RATE)
        await repeat(lambda: next(turns).start("probe", vendor.step(throttle="vendor")), runs.__gt__)
        while len(vendor.times) < runs / 2:
            await asyncio.sleep(0.1)
        if ask(url, "SELECT host FROM stepwell.duties WHERE name = 'throttles'") != [1]:
            raise RuntimeError("the first host does not have the duty")
        await hosts[0].kill()
        await all_complete(hosts[1], runs)
        await hosts[0].launch()
    average = (len(vendor.times) - 1) / (vendor.times[-1] - vendor.times[0])
    gap = max(later - earlier for earlier, later in itertools.pairwise(vendor.times))
    return (
        f"at most {vendor.most_in_a_second()} in any second, {average:.1f} on average, a longest gap of {gap:.2f} s, "
        f"{len(vendor.times)} requests with {len(vendor.keys)} keys"
    )


async def beside_waiters(host: Host, url: str | None) -> str:
    def cpu_seconds() -> float:
        return host.cpu_seconds() + (server_seconds(url) if url else 0)

    async def others() -> str:
        began = cpu_seconds()
        await asyncio.sleep(10)
        idle = cpu_seconds() - began
        times = await repeat(lambda: host.complete("steps", 3), (1000).__gt__, clients=1)
        seconds = await timed(repeat(lambda: host.complete("steps", 3), (20_000).__gt__))
        return f"{idle:.2f} s of CPU in 10 idle, other runs {percentiles(times)} and {20_000 / seconds:.0f}/s"

    await host.deploy("steps", "bench-steps-rust")
    await host.deploy("probe", "probe-rust")
    await host.call("PUT", "/v1/throttles/vendor", {"rate": {"count": 1, "per_ms": 3_600_000}})
    await repeat(lambda: host.complete("steps", 3), (5000).__gt__)
    figures = [f"none waiting: {await others()}"]
    for place, op in [("for an event", WAIT), ("more at the throttle", {"op": "step", "throttle": "vendor"})]:
        await repeat(partial(host.start, "probe", [op]), (100_001).__gt__)
        # The database writes out what those starts have left in its cache.
        await asyncio.sleep(10)
        figures.append(f"100,000 {place}: {host.mib():.0f} MiB, {await others()}")
    figures.append(f"the list in {await timed(host.call('GET', '/v1/throttles')) * 1000:.0f} ms")
    await host.call("PUT", "/v1/throttles/vendor", RATE)
    began = cpu_seconds()
    await asyncio.sleep(10)
    used, (throttle,) = cpu_seconds() - began, (await host.call("GET", "/v1/throttles"))["items"]
    passed = 100_000 - throttle["waiting"]
    figures.append(f"at 100/s, {passed} passed in 10 s, for {used / passed * 1000:.1f} ms of CPU each")
    return "".join(f"\n  {figure}" for figure in figures)


async def throttle_waiting() -> str:
    async with serving() as host:
        return await beside_waiters(host, None)


async def database_throttle_waiting() -> str:
    async with postgres() as url, serving(f"database = '{url}'") as host:
        return await beside_waiters(host, url)


async def bulk_retry() -> str:
    """3,000 runs that an outage has failed."""
    runs = 3000
    async with serving() as host, vendor_of(host) as vendor:
        vendor.status = 503
        await repeat(lambda: host.start("probe", vendor.step(attempts=2, delay_ms=0)), runs.__gt__)
        while await host.has_any("pending", "waiting", "running"):
            await asyncio.sleep(0.1)
        vendor.status, began = 200, time.perf_counter()
        words = ["retry", "--error-code", "http-503", "--json"]
        command = await asyncio.create_subprocess_exec(host.folder / "stepwell", *words, cwd=host.folder, stdout=-1)
        retried = json.loads((await command.communicate())[0])["retried"]
        seconds = time.perf_counter() - began
        await all_complete(host, runs)
    return f"{len(retried)} runs in {seconds:.1f} s, {len(vendor.times)} requests with {len(vendor.keys)} keys"


CASES = [throttle_rate, throttle_waiting, database_throttle_waiting, bulk_retry]
