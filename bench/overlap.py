"""How long fast work waits for the slow steps beside it. Each step is a request to a mock that delays its reply."""

import asyncio
import statistics
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from host import Host, serving, timed

LANGUAGES = ("rust", "typescript", "python")
SLOW_MS = 10_000


class Mock:
    """Answers `/N` with N, after N milliseconds."""

    def __init__(self) -> None:
        self.calls = 0
        self.has_slow_call = asyncio.Event()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                delay_ms = int(head.split()[1].removeprefix(b"/"))
                self.calls += 1
                if delay_ms == SLOW_MS:
                    self.has_slow_call.set()
                await asyncio.sleep(delay_ms / 1000)
                writer.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(str(delay_ms))}\r\n\r\n{delay_ms}".encode())
        writer.close()


@asynccontextmanager
async def serving_overlap(language: str) -> AsyncIterator[tuple[Host, Mock]]:
    mock = Mock()
    server = await asyncio.start_server(mock.answer, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        async with serving() as host:
            await host.deploy("overlap", f"bench-overlap-{language}", url, url=url)
            # The first run of a handler also loads its code.
            await expect(host, {"case": "map", "delays": [0], "limit": 1}, 0)
            mock.calls = 0
            yield host, mock
    finally:
        server.close()


async def expect(host: Host, input: Any, output: int) -> None:
    if (found := await host.complete("overlap", input)) != output:
        raise RuntimeError(f"the case {input['case']} gave {found!r}, not {output}")


async def fan_out(language: str) -> str:
    """2,000 calls, 20 at a time. Every twentieth takes 2 s, and the others 50 ms."""
    delays = [2000 if number % 20 == 19 else 50 for number in range(2000)]
    async with serving_overlap(language) as (host, mock):
        seconds = await timed(expect(host, {"case": "map", "delays": delays, "limit": 20}, sum(delays)))
    if mock.calls != len(delays):
        raise RuntimeError(f"{len(delays)} steps made {mock.calls} calls")
    return f"{seconds:.1f} s"


async def fan_out_rust() -> str:
    return await fan_out("rust")


async def fan_out_typescript() -> str:
    return await fan_out("typescript")


async def fan_out_python() -> str:
    return await fan_out("python")


async def in_each_language(sample: Callable[[Host, Mock], Awaitable[float]], count: int) -> str:
    """`sample` gives seconds. In edition 1 it lasts as long as the slow step, so one sample has to do."""
    figures = []
    for language in LANGUAGES:
        times: list[float] = []
        async with serving_overlap(language) as (host, mock):
            while len(times) < count and sum(times) < SLOW_MS / 2000:
                mock.has_slow_call.clear()
                times.append(await sample(host, mock))
        median, worst = statistics.median(times) * 1000, max(times) * 1000
        figures.append(f"{language} {median:.1f} ms, worst of {len(times)} {worst:.1f} ms")
    return "; ".join(figures)


async def beside_slow_step() -> str:
    """Three steps of 50 ms in a row, beside one of 10 s: from asking for the run to its result, after the third."""

    async def sample(host: Host, mock: Mock) -> float:
        seconds = await timed(expect(host, {"case": "row", "delays": [50] * 3, "slow": SLOW_MS}, 150))
        if not mock.has_slow_call.is_set():
            raise RuntimeError("the slow step did not run")
        return seconds

    return await in_each_language(sample, 9)


async def event_against_step() -> str:
    """An event races a step of 10 s: from sending the event to the run's result, which has been asked for already."""

    async def sample(host: Host, mock: Mock) -> float:
        path = f"/v1/runs/{await host.start('overlap', {'case': 'event', 'slow': SLOW_MS})}"
        ended = asyncio.create_task(host.call("GET", f"{path}?wait=1m"))
        await mock.has_slow_call.wait()
        await asyncio.sleep(0.02)
        seconds = await timed(asyncio.gather(host.call("POST", f"{path}/events", {"type": "go", "payload": 7}), ended))
        if ended.result()["output"] != 7:
            raise RuntimeError(f"the event did not win: {ended.result()}")
        return seconds

    return await in_each_language(sample, 21)


CASES = [fan_out_rust, fan_out_typescript, fan_out_python, beside_slow_step, event_against_step]
