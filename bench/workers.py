"""A claim from a long queue, and a large blob. `bench/run peers --only calls,dispatch` measures the rest of workers."""

import asyncio
import hashlib
import statistics
from typing import Any

from host import Host, content_length, percentiles, repeat, serving, timed

CALLS_PER_RUN = 100
GIB = 1024**3


async def fill(host: Host, task: str, count: int) -> None:
    calls = [{"op": "all", "ops": [{"op": "call", "task": task}] * CALLS_PER_RUN}]
    for _ in range(count // CALLS_PER_RUN):
        await host.start("probe", calls)


async def median_claim_ms(host: Host, claim: dict[str, Any]) -> float:
    async def one() -> None:
        if len((await host.call("POST", "/v1/queues/default/claim", claim))["items"]) != 1:
            raise RuntimeError("a claim got no task")

    return 1000 * statistics.median([await timed(one()) for _ in range(CALLS_PER_RUN // 2)])


async def claim_from_long_queue() -> str:
    """Claims one task at a time: the oldest, and then one whose name only the newest hundred tasks have."""
    figures = []
    for waiting in (100, 100_000):
        async with serving() as host:
            digest = await host.upload("probe-rust")
            await host.call("POST", "/v1/handlers/probe/versions", {"component": digest, "allow_queues": ["default"]})
            await fill(host, "common", waiting)
            await fill(host, "rare", CALLS_PER_RUN)
            while await host.has_any("pending", "running"):
                await asyncio.sleep(0.1)
            oldest, named = await median_claim_ms(host, {}), await median_claim_ms(host, {"tasks": ["rare"]})
            listing = await timed(host.call("GET", "/v1/queues"))
        figures.append(f"{waiting} waiting: {oldest:.2f} ms, by name {named:.2f} ms, listing {listing * 1000:.1f} ms")
    return "; ".join(figures)


async def large_blob(language: str) -> str:
    """A mock sends 1 GiB, which one step streams into a blob, and a second sends back as its request's body."""
    chunk = hashlib.shake_128().digest(2**20)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"GET"):
            size = int(head.split()[1].removeprefix(b"/"))
            writer.write(f"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {size}\r\n\r\n".encode())
            for _ in range(size // len(chunk)):
                writer.write(chunk)
                await writer.drain()
        else:
            pieces = [await reader.readexactly(len(chunk)) == chunk for _ in range(content_length(head) // len(chunk))]
            reply = str(sum(pieces) * len(chunk))
            writer.write(
                f"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {len(reply)}\r\n\r\n{reply}".encode()
            )
        writer.close()

    async def round_trip(size: int) -> None:
        operations = [{"op": "put-blob", "url": f"{url}/{size}"}, {"op": "send-blob", "blob": "$last", "url": url}]
        if (output := await host.complete("probe", operations))[1] != str(size):
            raise RuntimeError(f"the blob did not come back whole: {output}")

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server, serving() as host:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await host.deploy("probe", f"probe-{language}", url)
        await round_trip(len(chunk))
        host.forget_peak()
        before = host.mib()
        seconds = await timed(round_trip(GIB))
        return f"{language} {seconds:.1f} s, {host.mib('VmHWM') - before:.0f} MiB more"


async def blob_through_a_run() -> str:
    return "; ".join([await large_blob(language) for language in ("rust", "typescript", "python")])


async def runs_beside_an_upload() -> str:
    """One client's runs of three steps, alone and while another client uploads 1 GiB as fast as it can."""
    async with serving() as host:
        await host.deploy("steps", "bench-steps-rust")
        alone = await repeat(lambda: host.complete("steps", 3), lambda begun: begun < 2000, clients=1)

        async def upload() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", host.port)
            writer.write(f"POST /v1/blobs HTTP/1.1\r\nhost: localhost\r\ncontent-length: {GIB}\r\n\r\n".encode())
            for _ in range(GIB // 2**16):
                writer.write(bytes(2**16))
                await writer.drain()
            if not (status := await reader.readline()).startswith(b"HTTP/1.1 201"):
                raise RuntimeError(f"the upload failed: {status!r}")
            writer.close()

        uploading = asyncio.create_task(timed(upload()))
        beside = await repeat(lambda: host.complete("steps", 3), lambda _: not uploading.done(), clients=1)
        return f"alone {percentiles(alone)}; beside {percentiles(beside)}; the upload {await uploading:.1f} s"


CASES = [claim_from_long_queue, blob_through_a_run, runs_beside_an_upload]
