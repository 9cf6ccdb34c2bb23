"""Requests to one host, and their retries.

The clients' logic is written once, as coroutines over a `Connection`. Over a `BlockingConnection` those never suspend,
so `finish` runs them without an event loop.
"""

import asyncio
import json
import random
import time
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from httpx_sse import EventSource, ServerSentEvent

T = TypeVar("T")
Content = bytes | AsyncIterable[bytes]

DEFAULT_URL = "http://127.0.0.1:7230"
DEFAULT_RETRY_MS = 30_000
# 502 and 504 are a proxy's words for a host that is away.
PASSING = {None, 408, 429, 502, 503, 504}
FIRST_DELAY, LONGEST_DELAY = 0.1, 2.0
# A host is never silent for so long: a stream has a comment every 10 s, and a wait asks for 20 s.
SILENCE = 45.0

_JSON = {"accept": "application/json", "content-type": "application/json"}


class StepwellError(Exception):
    """A call that was refused, or got no answer.

    `code` is one of the API's, or `unreachable` if no host gave the answer. `status` is the HTTP reply's.
    If a handler has `refused` an ask, then `code`, `message` and `details` are the handler's.
    """

    def __init__(
        self, code: str, message: str, status: int | None = None, *, refused: bool = False, details: Any = None
    ) -> None:
        super().__init__(code, message, status)
        self.code, self.message, self.status = code, message, status
        self.refused = refused
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Backoff:
    def __init__(self) -> None:
        self._delay = FIRST_DELAY

    def after(self, error: StepwellError) -> float:
        """Returns the seconds to wait before the next try. A host that answers asks for a second."""
        seconds = (max(self._delay, 1) if error.status else self._delay) * random.uniform(1, 1.2)
        self._delay = min(self._delay * 2, LONGEST_DELAY)
        return seconds


class Patience:
    def __init__(self, connection: "Connection") -> None:
        self._connection, self._backoff, self._deadline = connection, Backoff(), 0.0

    async def retry(self, error: StepwellError) -> None:
        """Waits before the next try, or raises the error if there is to be none."""
        self._deadline = self._deadline or time.monotonic() + self._connection.retry_ms / 1000
        if error.status not in PASSING or time.monotonic() >= self._deadline:
            raise error
        await self._connection.sleep(self._backoff.after(error))


class Connection(ABC):
    http: httpx.Client | httpx.AsyncClient

    def __init__(self, url: str, token: str | None, namespace: str | None, retry_ms: int = DEFAULT_RETRY_MS) -> None:
        check_url(url)
        named = {"authorization": token and f"Bearer {token}", "stepwell-namespace": namespace}
        headers = {name.encode(): value.encode() for name, value in named.items() if value}
        # Each wait and stream holds a connection, so a cap on them would hold up other calls.
        limits = httpx.Limits(max_connections=None)
        self.retry_ms = retry_ms
        self._connect(base_url=f"{url.rstrip('/')}/v1/", headers=headers, timeout=SILENCE, limits=limits)

    async def call(self, path: str, body: object = None) -> Any:
        """Like `once`, but repeats the request while the host is away."""
        patience = Patience(self)
        while True:
            try:
                return await self.once(path, body)
            except StepwellError as error:
                await patience.retry(error)

    async def once(self, path: str, body: object = None) -> Any:
        """With a body it is a POST. A body of bytes is JSON already."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body, allow_nan=False).encode()
        return await self.json(await self.open(path, _JSON, content))

    async def open(self, path: str, headers: Mapping[str, str], content: Content | None = None) -> httpx.Response:
        """Returns a successful reply, which the caller must close."""
        with self.reaching():
            reply = await self._send("GET" if content is None else "POST", path, headers, content)
        if reply.is_success:
            return reply
        if reply.headers.get("content-type") != "application/problem+json":
            await self.close_reply(reply)
            message = f"{reply.url} answered {reply.status_code}, and not as a host does; check the URL and any proxy"
            raise StepwellError("unreachable", message, reply.status_code)
        problem = await self.json(reply)
        raise StepwellError(
            problem["code"],
            problem["detail"],
            reply.status_code,
            refused="id" in problem,
            details=problem.get("details"),
        )

    async def json(self, reply: httpx.Response) -> Any:
        async with self.reading(reply):
            body = b"".join([chunk async for chunk in self.chunks(reply)])
        return None if reply.status_code == 204 else json.loads(body)

    async def breathe(self) -> None:
        """A host that is stopping ends each wait and stream at once, so the next request must not follow at once."""
        await self.sleep(FIRST_DELAY)

    @asynccontextmanager
    async def reading(self, reply: httpx.Response) -> AsyncIterator[None]:
        try:
            with self.reaching():
                yield
        finally:
            await self.close_reply(reply)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            message = f"the host at {self.http.base_url.netloc.decode()} did not answer; check that it is running"
            raise StepwellError("unreachable", message) from error

    @abstractmethod
    def _connect(self, **settings: Any) -> None: ...

    @abstractmethod
    async def _send(
        self, method: str, path: str, headers: Mapping[str, str], content: Content | None
    ) -> httpx.Response: ...

    @abstractmethod
    def chunks(self, reply: httpx.Response) -> AsyncIterator[bytes]: ...

    @abstractmethod
    def events(self, reply: httpx.Response) -> AsyncIterator[ServerSentEvent]: ...

    @abstractmethod
    async def close_reply(self, reply: httpx.Response) -> None: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def run_blocking(self, call: Callable[[], T]) -> T:
        """Makes a call that may block, such as a read from a file."""


class AsyncConnection(Connection):
    http: httpx.AsyncClient

    def _connect(self, **settings: Any) -> None:
        self.http = httpx.AsyncClient(**settings)

    async def _send(
        self, method: str, path: str, headers: Mapping[str, str], content: Content | None
    ) -> httpx.Response:
        return await self.http.send(
            self.http.build_request(method, path, headers=headers, content=content), stream=True
        )

    def chunks(self, reply: httpx.Response) -> AsyncIterator[bytes]:
        return reply.aiter_bytes()

    def events(self, reply: httpx.Response) -> AsyncIterator[ServerSentEvent]:
        return EventSource(reply).aiter_sse()

    async def close_reply(self, reply: httpx.Response) -> None:
        await reply.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def run_blocking(self, call: Callable[[], T]) -> T:
        return await asyncio.to_thread(call)


class BlockingConnection(Connection):
    http: httpx.Client

    def _connect(self, **settings: Any) -> None:
        self.http = httpx.Client(**settings)

    async def _send(
        self, method: str, path: str, headers: Mapping[str, str], content: Content | None
    ) -> httpx.Response:
        body = finish_each(aiter(content)) if isinstance(content, AsyncIterable) else content
        return self.http.send(self.http.build_request(method, path, headers=headers, content=body), stream=True)

    def chunks(self, reply: httpx.Response) -> AsyncIterator[bytes]:
        return AsAsync(reply.iter_bytes())

    def events(self, reply: httpx.Response) -> AsyncIterator[ServerSentEvent]:
        return AsAsync(EventSource(reply).iter_sse())

    async def close_reply(self, reply: httpx.Response) -> None:
        reply.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def run_blocking(self, call: Callable[[], T]) -> T:
        return call()


class AsAsync(AsyncIterator[T]):
    """Unlike an async generator, this needs no closing."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = iter(items)

    async def __anext__(self) -> T:
        try:
            return next(self._items)
        except StopIteration:
            raise StopAsyncIteration from None


def finish(call: Awaitable[T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        next(call.__await__())
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a blocking call has suspended")


def finish_each(items: AsyncIterator[T]) -> Iterator[T]:
    while True:
        try:
            item = finish(anext(items))
        except StopAsyncIteration:
            return
        yield item


def finish_and_close(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """Like `finish_each`, but a caller that stops early also ends the generator."""
    try:
        yield from finish_each(items)
    finally:
        finish(items.aclose())


def check_url(url: str) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"the url {url} must start with http:// or https://")


def segment(name: str) -> str:
    # Unescaped, a name of dots would be taken for a part of the path.
    return quote(name, safe="").replace(".", "%2E")
