"""Asks, webhook handlers and streams."""

import asyncio
import hashlib
import hmac
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from host import Host, percentiles, postgres, repeat, serving

FORGERIES = 10_000
STREAMS = 1000
STREAM_SECONDS = 20


def stored_bytes(host: Host) -> int:
    """The database's size, and that of its write-ahead log."""
    return sum(file.stat().st_size for file in (host.folder / ".stepwell").glob("stepwell.db*"))


async def with_total(host: Host) -> None:
    await host.deploy("total", "bench-ask-typescript")
    await host.call("POST", "/v1/runs", {"handler": "total", "id": "total"})


@asynccontextmanager
async def with_webhook() -> AsyncIterator[Host]:
    async with serving() as host:
        deployment = {"component": await host.upload("bench-webhook-typescript"), "edition": 2, "webhook": True}
        await host.call("POST", "/v1/handlers/door/versions", deployment)
        await host.call("PUT", "/v1/secrets/key", {"value": "key", "readers": ["door"]})
        yield host


async def asks() -> str:
    async def measure(settings: str) -> str:
        async with serving(settings) as host:
            await with_total(host)
            add = partial(host.call, "POST", "/v1/runs/total/ask", {"type": "add", "payload": 1})
            times = await repeat(add, lambda begun: begun < 2000, clients=1)
            if (state := await host.call("GET", "/v1/runs/total/state")) != {"total": len(times)}:
                raise RuntimeError(f"the state is {state} after {len(times)} asks")
            return percentiles(times)

    async with postgres() as url:
        return f"{await measure('')}; on PostgreSQL {await measure(f'database = {url!r}')}"


async def webhook_asks() -> str:
    async with with_webhook() as host:
        await with_total(host)
        signature = hmac.new(b"key", b"{}", hashlib.sha256).hexdigest()
        call = partial(host.call, "POST", f"/webhooks/door?signature={signature}", {})
        return percentiles(await repeat(call, lambda begun: begun < 1000, clients=1))


async def forged_webhooks() -> str:
    async with with_webhook() as host:
        await host.deploy("steps", "bench-steps-typescript")
        other_run = partial(host.complete, "steps", 3)

        async def forge() -> None:
            with suppress(RuntimeError):
                await host.call("POST", "/webhooks/door?signature=forged", {"padding": "x" * 2000})

        async def flood(clients: int) -> float:
            began = time.perf_counter()
            await repeat(forge, lambda begun: begun < FORGERIES, clients)
            return FORGERIES / (time.perf_counter() - began)

        alone = await repeat(other_run, lambda begun: begun < 500, clients=1)
        before = stored_bytes(host)
        await flood(64)
        figures = [f"{stored_bytes(host) - before} bytes stored; other runs alone {percentiles(alone)}"]
        for clients in (64, 512):
            flooding = asyncio.create_task(flood(clients))
            beside = await repeat(other_run, lambda _: not flooding.done(), clients=1)  # noqa: B023
            figures.append(f"beside {clients} clients, at {await flooding:.0f} a second, {percentiles(beside)}")
        runs = (await host.call("GET", "/v1/run-counts?handler=door"))["total"]
        return f"{runs} runs and {'; '.join(figures)}"


async def read_link(host: Host, run: str, delays: list[float] | None) -> int:
    """Returns how many chunks came. Only some readers parse them, so that the client leaves the host its cores."""
    url = (await host.call("POST", f"/v1/runs/{run}/links", {}))["url"]
    reader, writer = await asyncio.open_connection("127.0.0.1", host.port)
    writer.write(f"GET /links/{url.rsplit('/', 1)[1]} HTTP/1.0\r\n\r\n".encode())
    count, rest = 0, b""
    while data := await reader.read(1 << 16):
        events, _, rest = (rest + data).rpartition(b"\n\n")
        count += events.count(b"event: chunk")
        if delays is not None:
            now = time.time()
            delays += [now - int(emitted) / 1000 for emitted in re.findall(rb'"chunk":(\d+)', events)]
    writer.close()
    return count


async def streaming_runs() -> str:
    async def measure(count: int, readers: int) -> str:
        async with serving("max_instances = 1200\nmax_parked = 1000") as host:
            await host.deploy("stream", "bench-stream-rust")
            runs = [await host.start("stream", STREAM_SECONDS) for _ in range(count)]
            delays: list[float] = []
            reading = asyncio.gather(
                *(read_link(host, run, delays if index < 50 else None) for index, run in enumerate(runs[:readers]))
            )
            await asyncio.sleep(1)
            began, cpu_before = time.perf_counter(), host.cpu_seconds()
            await asyncio.gather(*map(host.wake, runs))
            took = time.perf_counter() - began
            cores = (host.cpu_seconds() - cpu_before) / took
            if set(await reading) != {50 * STREAM_SECONDS}:
                raise RuntimeError("a reader has missed chunks")
            on_disk = stored_bytes(host) / (count * 50 * STREAM_SECONDS)
            return (
                f"{count} runs, {readers} readers: {took:.1f} s, delay {percentiles(delays)}, {cores:.2f} cores, "
                f"{on_disk:.0f} bytes a chunk"
            )

    return "; ".join([await measure(1, 1), await measure(STREAMS, 50), await measure(STREAMS, STREAMS)])


CASES = [asks, webhook_asks, forged_webhooks, streaming_runs]
