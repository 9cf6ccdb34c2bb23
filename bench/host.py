"""A host on loopback, with a fresh data folder, and a client that costs little."""

import asyncio
import json
import os
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

TARGET = Path(__file__).parent.parent / "target"


class Host:
    def __init__(self, folder: str, pid: int, port: int) -> None:
        self.folder, self._pid, self.port = Path(folder), pid, port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def call(self, method: str, path: str, body: Any = None) -> Any:
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self.port)
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        writer.write(
            f"{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(data)}\r\n\r\n".encode() + data
        )
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
        self._idle.append((reader, writer))
        if not head.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{method} {path}: {reply!r}")
        return json.loads(reply)

    async def deploy(self, name: str, file: str, **config: str) -> None:
        uploaded = await self.call("POST", "/v1/components", (TARGET / f"handlers/{file}.wasm").read_bytes())
        await self.call("POST", f"/v1/handlers/{name}/versions", {"component": uploaded["digest"], "config": config})

    async def start(self, handler: str, input: Any = None) -> str:
        return str((await self.call("POST", "/v1/runs", {"handler": handler, "input": input}))["id"])

    async def complete(self, handler: str, input: Any = None) -> Any:
        run = await self.call("POST", "/v1/runs?wait=10m", {"handler": handler, "input": input})
        if run["status"] != "completed":
            raise RuntimeError(f"a run did not complete: {run}")
        return run["output"]

    def mib(self, field: str = "VmRSS") -> float:
        return int(Path(f"/proc/{self._pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


@asynccontextmanager
async def serving(settings: str = "", **variables: str) -> AsyncIterator[Host]:
    with TemporaryDirectory(dir=TARGET) as folder:
        Path(folder, "stepwell.toml").write_text(settings)
        binary = shutil.copy(TARGET / "release/stepwell", folder)
        command = [binary, "serve", "--json", "--listen", "127.0.0.1:0"]
        variables = os.environ | variables | {"STEPWELL_LOG": "error"}
        process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=variables, stdout=-1)
        try:
            assert process.stdout
            url = json.loads(await process.stdout.readline())["url"]
            yield Host(folder, process.pid, int(url.rsplit(":", 1)[1]))
        finally:
            process.kill()
            await process.wait()


async def timed(work: Awaitable[Any]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def repeat(work: Callable[[], Awaitable[Any]], goes_on: Callable[[int], bool], clients: int = 64) -> list[float]:
    """Gives how many seconds each call took. `goes_on` is told how many have begun."""
    times: list[float] = []
    begun = 0

    async def client() -> None:
        nonlocal begun
        while goes_on(begun):
            begun += 1
            times.append(await timed(work()))

    await asyncio.gather(*(client() for _ in range(clients)))
    return times


def percentiles(seconds: list[float]) -> str:
    ordered = sorted(seconds)
    return ", ".join(f"p{rank} {ordered[len(ordered) * rank // 100] * 1000:.1f} ms" for rank in (50, 99))
