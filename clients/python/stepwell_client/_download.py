"""Reads a blob."""

import io
import threading
from collections.abc import AsyncIterator, Mapping
from typing import Any, Self

import httpx

from ._connection import Connection, Patience, StepwellError, finish, segment
from ._types import Blob

BlobRange = tuple[int] | tuple[int, int | None]

_BUFFER_BYTES = 64 << 10


class Download:
    """A blob never changes, so a read that is cut off goes on with a request for the rest."""

    type: str
    size: int

    def __init__(
        self, connection: Connection, blob: Blob, range: BlobRange | None, signal: threading.Event | None = None
    ) -> None:
        if not (isinstance(blob, Mapping) and isinstance(blob.get("$blob"), str)):
            raise TypeError(f"{blob!r:.100} is not a blob's handle; give the dict that `put_blob` returned")
        self._connection, self._blob, self._signal = connection, blob, signal
        self._start, self._end = _bounds(range)
        self._reply: httpx.Response | None = None
        self._chunks: AsyncIterator[bytes] | None = None
        self._unread = memoryview(b"")
        self.position = 0
        """How far the reader has come, from the range's start."""

    async def begin(self) -> Self:
        patience = Patience(self._connection)
        while self._reply is None:
            raise_if_set(self._signal)
            try:
                await self._request()
            except StepwellError as error:
                await patience.retry(error)
        headers, whole = self._reply.headers, self._blob.get("bytes", 0)
        self.type = headers.get("content-type", "application/octet-stream")
        # A proxy may drop the length.
        self.size = int(headers.get("content-length", min(self._end or whole, whole) - self._start))
        return self

    async def read(self, most: int = _BUFFER_BYTES) -> memoryview:
        """Returns the next bytes as they arrive, and none only at the end."""
        if not self._unread:
            self._unread = memoryview(await self._next_chunk())
        taken, self._unread = self._unread[:most], self._unread[most:]
        self.position += len(taken)
        return taken

    async def seek(self, position: int) -> None:
        if position != self.position:
            await self.close()
            self.position, self._unread = position, memoryview(b"")

    async def close(self) -> None:
        reply, self._reply, self._chunks = self._reply, None, None
        if reply is not None:
            await self._connection.close_reply(reply)

    async def _next_chunk(self) -> bytes:
        patience = Patience(self._connection)
        while self._chunks is not None or self.position < self.size:
            raise_if_set(self._signal)
            try:
                chunks = self._chunks or await self._request()
                with self._connection.reaching():
                    if chunk := await anext(chunks, b""):
                        return chunk
                if self.position < self.size:
                    raise StepwellError("unreachable", "the host closed the stream; check that it is running")
                await self.close()
            except StepwellError as error:
                await self.close()
                await patience.retry(error)
            except BaseException:
                await self.close()
                raise
        return b""

    async def _request(self) -> AsyncIterator[bytes]:
        start = self._start + self.position
        headers = {"accept-encoding": "identity"}
        if start or self._end is not None:
            headers["range"] = f"bytes={start}-{'' if self._end is None else self._end - 1}"
        reply = await self._connection.open(f"blobs/{segment(self._blob['$blob'])}", headers)
        if "range" in headers and reply.status_code != 206 and reply.headers.get("content-length") != "0":
            await self._connection.close_reply(reply)
            message = f"{reply.url} ignored the header Range, as no host does; check the URL and any proxy"
            raise StepwellError("unreachable", message, reply.status_code)
        self._reply, self._chunks = reply, self._connection.chunks(reply)
        return self._chunks


class BlobReader(io.BufferedReader):
    """A blob, or a range of one, as a binary file that is fetched as it is read. A seek costs one more request."""

    def __init__(self, download: Download) -> None:
        super().__init__(_RawReader(download), _BUFFER_BYTES)
        self.type = download.type
        self.size = download.size
        """The length of the blob or the range, in bytes."""


class _RawReader(io.RawIOBase):
    def __init__(self, download: Download) -> None:
        self._download = download

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = finish(self._download.read(len(buffer)))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        return finish(AsyncBlobReader(self._download).read())

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        download = self._download
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: download.position, io.SEEK_END: download.size}[whence]
        if position < 0:
            raise OSError(f"a seek to {position} is before the blob's start")
        finish(download.seek(position))
        return position

    def close(self) -> None:
        finish(self._download.close())
        super().close()


class AsyncBlobReader:
    """A blob, or a range of one. `async for` gives its chunks. Close it unless you read it to the end."""

    def __init__(self, download: Download) -> None:
        self._download = download
        self.type = download.type
        self.size = download.size
        """The length of the blob or the range, in bytes."""

    async def read(self, size: int = -1) -> bytes:
        """Returns that many bytes, or fewer at the end. By default it returns all that are left."""
        left = self.size if size < 0 else size
        whole = io.BytesIO()
        # A read of the rest goes on to the end of the reply, which frees the connection.
        while (left or size < 0) and (chunk := await self._download.read(left or 1)):
            left -= whole.write(chunk)
        return whole.getvalue()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if chunk := await self._download.read():
            return bytes(chunk)
        raise StopAsyncIteration

    async def aclose(self) -> None:
        await self._download.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def raise_if_set(signal: threading.Event | None) -> None:
    """Nothing can cancel a thread, so this is how a worker's function that streams a blob comes to stop."""
    if signal is not None and signal.is_set():
        raise StepwellError("interrupted", "the task has been stopped, so it can use no more blobs")


def _bounds(range: BlobRange | None) -> tuple[int, int | None]:
    match range:
        case None:
            return 0, None
        case (int(start),) | (int(start), None) if start >= 0:
            return start, None
        case (int(start), int(end)) if 0 <= start < end:
            return start, end
    raise StepwellError("invalid-range", f"{range!r:.100} is no range; give (start, end), where 0 <= start < end")
