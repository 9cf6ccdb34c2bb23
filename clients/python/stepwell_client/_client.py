import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from ._calls import Calls
from ._connection import DEFAULT_RETRY_MS, DEFAULT_URL, AsyncConnection, BlockingConnection, finish, finish_and_close
from ._download import AsyncBlobReader, BlobRange, BlobReader, Download
from ._filter import RunFilter
from ._follow import LinkUpdate
from ._types import Blob, Run
from ._upload import AsyncBlobData, BlobData, upload

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(call: Callable[Concatenate[Calls, P], Awaitable[T]]) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(call)
    def method(self: "Client", /, *arguments: P.args, **options: P.kwargs) -> T:
        return finish(call(self._calls, *arguments, **options))

    # Tools that unwrap a method, as `unittest.mock` does, would take it for an async one.
    method.__dict__.update(__signature__=inspect.signature(call))
    del method.__dict__["__wrapped__"]
    return method


class Client:
    """A call is repeated for up to `retry_ms` while the host is away, and takes effect once.

    Those that are tried only once say so. Calls block. Threads may share a client.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        namespace: str | None = None,
        retry_ms: int = DEFAULT_RETRY_MS,
    ) -> None:
        self._connection = BlockingConnection(url, token, namespace, retry_ms)
        self._calls = Calls(self._connection)

    start = _blocking(Calls.start)
    get = _blocking(Calls.get)
    wait = _blocking(Calls.wait)
    send = _blocking(Calls.send)
    ask = _blocking(Calls.ask)
    state = _blocking(Calls.state)
    create_link = _blocking(Calls.create_link)
    pause = _blocking(Calls.pause)
    resume = _blocking(Calls.resume)
    cancel = _blocking(Calls.cancel)
    retry = _blocking(Calls.retry)
    count_runs = _blocking(Calls.count_runs)

    def runs(self, **filter: Unpack[RunFilter]) -> Iterator[Run]:
        """The runs that pass the filter, newest first. It fetches a page at a time, so stop when you have enough."""
        yield from finish_and_close(self._calls.runs(**filter))

    def watch(self, id: str, *, after: int = 0) -> Iterator[dict[str, Any]]:
        """Each entry past `after`, once and in order, until the run ends. Chunks come between, as the kind `chunk`."""
        yield from finish_and_close(self._calls.watch(id, after=after))

    def follow(self, id: str, *, ttl_ms: int | None = None) -> Iterator[LinkUpdate]:
        """Each event of a link to the run, once and in order, up to its final status. It renews a link that expires."""
        yield from finish_and_close(self._calls.follow(id, ttl_ms=ttl_ms))

    def put_blob(self, data: BlobData, *, type: str | None = None) -> Blob:
        """Streams text, bytes, the rest of an open file or an iterable of bytes into a new blob.

        The `type` is by default `application/octet-stream`, or `text/plain; charset=utf-8` for text.
        """
        return finish(upload(self._connection, data, type))

    def get_blob(self, blob: Blob, *, range: BlobRange | None = None) -> BlobReader:
        """Opens a blob as a binary file, or only its bytes from `start` up to but not including `end`."""
        return BlobReader(finish(Download(self._connection, blob, range).begin()))

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Calls):
    """`Client`, for asyncio. The tasks of one event loop may share it."""

    _connection: AsyncConnection

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        namespace: str | None = None,
        retry_ms: int = DEFAULT_RETRY_MS,
    ) -> None:
        super().__init__(AsyncConnection(url, token, namespace, retry_ms))

    async def put_blob(self, data: AsyncBlobData, *, type: str | None = None) -> Blob:
        """Streams text, bytes, the rest of an open file, or a plain or async iterable of bytes into a new blob.

        The `type` is by default `application/octet-stream`, or `text/plain; charset=utf-8` for text.
        """
        return await upload(self._connection, data, type)

    async def get_blob(self, blob: Blob, *, range: BlobRange | None = None) -> AsyncBlobReader:
        """Opens a blob, or only its bytes from `start` up to but not including `end`."""
        return AsyncBlobReader(await Download(self._connection, blob, range).begin())

    async def aclose(self) -> None:
        await self._connection.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
