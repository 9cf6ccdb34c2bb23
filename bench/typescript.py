"""What is particular to TypeScript: an edit, large results, many requests and Intl."""

import asyncio
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import host as hosts
from host import TARGET, Host, serving, timed

EXAMPLES = TARGET.parent / "examples"


async def time_edits(host: Host, source: Path, word: str, input: Any) -> str:
    """Changes `word` in the source, and waits for a run whose output has the change."""
    text, handler = source.read_text(), (await host.line())["handler"]
    await host.complete(handler, input)
    deploys, totals = list[float](), list[float]()
    while len(totals) < 9 and sum(totals) < 60:
        # A save may come at any point between two of the host's checks.
        await asyncio.sleep(1 + random.random() / 2)
        edited = f"{word} {len(totals)}"
        saved = time.perf_counter()
        source.write_text(text.replace(word, edited))
        await host.line()
        deploys.append(time.perf_counter() - saved)
        output = await host.complete(handler, input)
        totals.append(time.perf_counter() - saved)
        if edited not in output:
            raise RuntimeError(f"the output {output!r} lacks the edit")
    median = statistics.median
    return (
        f"{median(totals):.2f} s, deployed after {median(deploys):.2f} s, slowest of {len(totals)} {max(totals):.2f} s"
    )


async def edit() -> str:
    """The handler of a new project sleeps for 0.1 s, which the figure includes."""
    with TemporaryDirectory(dir=TARGET) as folder:
        project = Path(folder, "hello")
        subprocess.run([hosts.binary, "new", project, "--lang", "typescript"], check=True, stdout=subprocess.DEVNULL)
        async with serving(words=["dev", str(project)]) as host:
            return await time_edits(host, project / "handler.ts", "Hello", None)


async def edit_agent() -> str:
    """The project imports openai and zod, and its run makes two calls to a mock of the model."""
    model = await asyncio.create_subprocess_exec(sys.executable, EXAMPLES / "mocks/model.py", "0", stdout=-1)
    assert model.stdout
    try:
        origin = (await model.stdout.readline()).decode().split()[-1]
        with TemporaryDirectory(dir=TARGET) as folder:
            project = Path(folder, "agent")
            shutil.copytree(EXAMPLES / "agent-typescript", project, ignore=shutil.ignore_patterns(".*", "node_modules"))
            words = ["dev", str(project), "--allow-http", origin, "--config", f"api={origin}/v1"]
            async with serving(words=words) as host:
                await host.call("PUT", "/v1/secrets/model-key", {"value": "open-sesame", "origins": [origin]})
                return await time_edits(host, project / "handler.ts", "Sunny", "Will it rain in Oslo?")
    finally:
        model.kill()
        await model.wait()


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


CASES = [edit, edit_agent, large_results, many_requests, intl]
