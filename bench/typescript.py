"""What is particular to TypeScript: large results, many requests and Intl."""

import asyncio
import statistics
import time
from typing import Any

import host as hosts
from host import Host, serving, timed


async def median_seconds(host: Host, handler: str, runs: list[tuple[Any, Any]], rounds: int) -> list[float]:
    """Times runs, each given as its input and its output. They take turns, so that other load slows them alike."""
    for input, output in runs:
        if (found := await host.complete(handler, input)) != output:
            raise RuntimeError(f"{input} gave {found!r}, not {output!r}")
    times = [[await timed(host.complete(handler, input)) for input, _ in runs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


async def large_results() -> str:
    async with serving() as host:
        await host.deploy("json", "bench-json-typescript")
        none, many = await median_seconds(host, "json", [(0, 0), (100, 100 * 250)], 7)
        return f"{(many - none) * 1000 / 100:.1f} ms for a step that returns 100 KB"


async def many_requests(steps: int = 1000, requests_per_step: int = 100) -> str:
    total, memory = steps * requests_per_step, list[float]()
    async with serving() as host:

        async def add_one(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            try:
                while head := await reader.readuntil(b"\r\n\r\n"):
                    number = int(await reader.readexactly(hosts.content_length(head))) + 1
                    if number % (total // 10) == 0:
                        memory.append(host.mib("RssAnon"))
                    writer.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(str(number))}\r\n\r\n{number}".encode())
            except (asyncio.IncompleteReadError, asyncio.CancelledError):
                writer.close()

        mock = await asyncio.start_server(add_one, "127.0.0.1", 0)
        url = f"http://127.0.0.1:{mock.sockets[0].getsockname()[1]}"
        await host.deploy("requests", "bench-requests-typescript", allow_http=url)
        began = time.perf_counter()
        output = await host.complete("requests", {"url": url, "steps": steps, "requestsPerStep": requests_per_step})
        seconds = time.perf_counter() - began
        mock.close()
    if output["sum"] != total:
        raise RuntimeError(f"{total} requests gave {output}")
    samples = " ".join(f"{mib:.0f}" for mib in memory)
    return f"{total} in {seconds:.0f} s; instances: {output['instances']}; MiB after each tenth: {samples}"


INTL_RESULTS = {
    "number": "1.234.567,891",
    "currency": "€1,234.50",
    "date": "16 juin 2025",
    "plural": "few",
    "list": "uno, dos y tres",
    "collation": "-1",
}


async def intl() -> str:
    """A run's first call also pays for the pages that it touches."""
    figures = []
    async with serving() as host:
        await host.deploy("intl", "bench-intl-typescript")
        for call, result in INTL_RESULTS.items():
            runs = [({"call": call, "times": times}, result if times else "") for times in (0, 1, 1001)]
            try:
                none, one = await median_seconds(host, "intl", runs[:2], 200)
                [many] = await median_seconds(host, "intl", runs[2:], 5)
            except RuntimeError as error:
                # A baseline may have no Intl.
                if not hosts.is_baseline:
                    raise
                figures.append(f"{call} fails ({str(error)[:60]})")
            else:
                figures.append(f"{call} {(many - one) * 1000:.0f} µs, the first {(one - none) * 1e6:.0f} µs")
    return "; ".join(figures)


CASES = [large_results, many_requests, intl]
