"""What is particular to Python: the cost of a model call, and the memory of a parked run."""

import asyncio
import json
import statistics
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from host import Host, content_length, repeat, serving

WORDS = [f"word{number} " for number in range(20)]
HEAD = {"id": "chatcmpl-mock", "created": 0, "model": "mock"}
MESSAGE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "".join(WORDS)}}
WHOLE = json.dumps(HEAD | {"object": "chat.completion", "choices": [MESSAGE]})
CHUNKS = [HEAD | {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": w}}]} for w in WORDS]
STREAM = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, CHUNKS), "[DONE]"])
ANTHROPIC = json.dumps(
    {"id": "mock", "type": "message", "role": "assistant", "model": "mock", "stop_reason": "end_turn"}
    | {"content": [{"type": "text", "text": "".join(WORDS)}], "usage": {"input_tokens": 4, "output_tokens": 20}}
)


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            request = json.loads(await reader.readexactly(content_length(head)))
            whole = ANTHROPIC if b"/messages " in head else WHOLE
            kind, body = ("text/event-stream", STREAM) if request.get("stream") else ("application/json", whole)
            writer.write(
                f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
            )
    writer.close()


@asynccontextmanager
async def serving_model(component: str = "bench-model-python") -> AsyncIterator[Host]:
    mock = await asyncio.start_server(answer, "127.0.0.1", 0)
    origin = f"http://127.0.0.1:{mock.sockets[0].getsockname()[1]}"
    try:
        async with serving() as host:
            await host.deploy("model", component, origin, api=f"{origin}/v1")
            yield host
    finally:
        mock.close()


async def cpu_of_calls(component: str, calls: list[str], runs: int = 200) -> str:
    """The host's CPU for a whole run, which makes a client and one call. Runs start one at a time."""
    async with serving_model(component) as host:

        async def cpu_ms(call: str) -> float:
            before = host.cpu_seconds()
            for _ in range(runs):
                if (output := await host.complete("model", {"call": call})) != "".join(WORDS):
                    raise RuntimeError(f"the call gave {output!r}")
            return (host.cpu_seconds() - before) / runs * 1000

        rounds = {call: [await cpu_ms(call) for _ in range(3)] for call in calls}
        return "; ".join(f"{call} {statistics.median(times):.1f} ms" for call, times in rounds.items())


async def model_call() -> str:
    return await cpu_of_calls("bench-model-python", ["plain", "blocking", "streamed"])


async def vendor_call() -> str:
    return await cpu_of_calls("bench-vendors-python", ["anthropic", "pydantic_ai"])


async def private_kib(host: Host, handler: str, input: Any, runs: int = 200) -> float:
    """There are fewer runs than a host keeps in memory, and they start one at a time, so each takes one more slot."""

    async def park() -> None:
        run = await host.start(handler, input)
        while (status := (await host.call("GET", f"/v1/runs/{run}"))["status"]) != "waiting":
            if status not in ("pending", "running"):
                raise RuntimeError(f"a run is {status}")
            await asyncio.sleep(0.002)

    await repeat(park, lambda begun: begun < 20, clients=1)
    before = host.mib("RssAnon")
    await repeat(park, lambda begun: begun < runs, clients=1)
    return (host.mib("RssAnon") - before) / runs * 1024


async def parked_python() -> str:
    async with serving() as host:
        await host.deploy("wait", "bench-wait-python")
        plain = await private_kib(host, "wait", None)
    async with serving_model() as host:
        with_openai = await private_kib(host, "model", {"call": "plain", "waits": True})
    return f"{plain:.0f} KiB; {with_openai:.0f} KiB after a call with openai"


CASES = [model_call, vendor_call, parked_python]
