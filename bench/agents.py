"""Long chats with the adapters for the AI SDK and Pydantic AI, against a model that answers at once."""

import asyncio
import json
import sqlite3
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import Any

from host import Host, content_length, serving

QUESTION = "Tell me more about that. " * 4
WORDS = [f"word{number} " for number in range(50)]
KEEP = 20


def reply_events() -> bytes:
    choices: list[dict[str, Any]] = [{"index": 0, "delta": {"content": word}, "finish_reason": None} for word in WORDS]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    chunks: list[dict[str, Any]] = [{"choices": [choice]} for choice in choices]
    chunks.append({"choices": [], "usage": {"prompt_tokens": 20, "completion_tokens": 50, "total_tokens": 70}})
    head = {"id": "chatcmpl-mock", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return "".join(f"data: {data}\n\n" for data in [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]).encode()


class Model:
    def __init__(self) -> None:
        self.questions_seen = 0
        body = reply_events()
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n"
        self._reply = head.encode() + body

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                self.questions_seen = (await reader.readexactly(content_length(head))).count(QUESTION.encode())
                writer.write(self._reply)
        writer.close()


@dataclass
class Turn:
    first_token_seconds: float
    # Until the run waits again, so this includes a save and a continuation.
    whole_seconds: float
    has_continued: bool


class Chat:
    def __init__(self, host: Host, model: Model, journal: asyncio.StreamReader, keep: int | None) -> None:
        self.host, self._model, self._journal, self._keep = host, model, journal, keep
        self.turns: list[Turn] = []

    async def until_it_waits(self) -> list[tuple[float, dict[str, Any]]]:
        """Returns the events of the journal's stream, each with the time at which it came."""
        events: list[tuple[float, dict[str, Any]]] = []
        while not events or events[-1][1]["kind"] != "wait.started":
            line = await asyncio.wait_for(self._journal.readline(), 60)
            if not line:
                raise RuntimeError(f"the chat has ended: {await self.host.call('GET', '/v1/runs/chat')}")
            if line.startswith(b"data: "):
                events.append((time.perf_counter(), json.loads(line[6:])))
        return events

    async def turn(self) -> None:
        began = time.perf_counter()
        await self.host.call("POST", "/v1/runs/chat/events", {"type": "message", "payload": QUESTION})
        events = await self.until_it_waits()
        chunks = [(at, event["chunk"]) for at, event in events if event["kind"] == "chunk"]
        earlier = min(len(self.turns), self._keep or len(self.turns))
        if "".join(text for _, text in chunks) != "".join(WORDS) or self._model.questions_seen != earlier + 1:
            raise RuntimeError(f"turn {len(self.turns) + 1} had {self._model.questions_seen} questions and {chunks}")
        has_continued = any(event["kind"] == "run.continued" for _, event in events)
        self.turns.append(Turn(chunks[0][0] - began, events[-1][0] - began, has_continued))

    async def until_turn(self, number: int) -> None:
        while len(self.turns) < number:
            await self.turn()

    def stored_bytes(self) -> int:
        """The database's pages that are in use, so the journal, its indexes, the chunks and the blobs."""
        with closing(sqlite3.connect(self.host.folder / ".stepwell/stepwell.db")) as database:
            query = "SELECT (page_count - freelist_count) * page_size FROM "
            return int(
                database.execute(query + "pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone()[0]
            )


@asynccontextmanager
async def chatting(language: str, settings: str = "", keep: int | None = None) -> AsyncIterator[Chat]:
    model = Model()
    async with await asyncio.start_server(model.answer, "127.0.0.1", 0) as server, serving(settings) as host:
        origin = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await host.deploy("agent", f"test-agent-{language}", origin)
        input = {"api": origin} if keep is None else {"api": origin, "keep": keep}
        await host.call("POST", "/v1/runs", {"handler": "agent", "id": "chat", "input": input})
        journal, writer = await asyncio.open_connection("127.0.0.1", host.port)
        with closing(writer):
            writer.write(b"GET /v1/runs/chat/journal HTTP/1.0\r\nhost: localhost\r\naccept: text/event-stream\r\n\r\n")
            chat = Chat(host, model, journal, keep)
            await chat.until_it_waits()
            yield chat


async def long_chat(language: str = "typescript") -> str:
    async with chatting(language, keep=KEEP) as chat:
        figures = []
        for after, last in [(100, 400), (1700, 2000)]:
            await chat.until_turn(after)
            before = chat.stored_bytes()
            await chat.until_turn(last)
            seconds = statistics.mean(turn.whole_seconds for turn in chat.turns[after:])
            size = (chat.stored_bytes() - before) / (last - after)
            figures.append(f"turns {after + 1} to {last} take {seconds * 1000:.0f} ms and {size:.0f} bytes each")
        return "; ".join(figures)


async def evicted_chat(language: str = "typescript") -> str:
    """The context is not bounded. A turn's replay grows until the next continuation, so a whole round is timed."""
    async with chatting(language, "max_parked = 0") as chat:
        await chat.until_turn(200)
        while sum(turn.has_continued for turn in chat.turns[200:]) < 2:
            # The wait is in the journal a moment before the host drops the instance.
            await asyncio.sleep(0.05)
            await chat.turn()
        start, end = [number for number, turn in enumerate(chat.turns, 1) if turn.has_continued][-2:]
        times = [turn.first_token_seconds * 1000 for turn in chat.turns]
        between = times[start:end]
        return (
            f"the first token of turn 201 after {times[200]:.0f} ms; from turn {start + 1} to {end}, which are between "
            f"two continuations, median {statistics.median(between):.0f} ms and worst {max(between):.0f} ms"
        )


async def long_chat_python() -> str:
    return await long_chat("python")


async def evicted_chat_python() -> str:
    return await evicted_chat("python")


CASES = [long_chat, long_chat_python, evicted_chat, evicted_chat_python]
