"""Writes a blob."""

import io
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import IO, Any

from ._connection import AsAsync, BlockingConnection, Connection, Patience, StepwellError
from ._download import raise_if_set
from ._types import Blob

BlobData = str | bytes | bytearray | memoryview | IO[bytes] | IO[str] | Iterable[bytes]
AsyncBlobData = BlobData | AsyncIterable[bytes]

_BYTES = (bytes, bytearray, memoryview)
_CHUNK_BYTES = 256 << 10


async def upload(
    connection: Connection, data: AsyncBlobData, type: str | None, signal: threading.Event | None = None
) -> Blob:
    """A try whose reply was lost may leave a second blob. Nothing holds that one, so the host removes it."""
    if type is None:
        type = "text/plain; charset=utf-8" if isinstance(data, str | io.TextIOBase) else "application/octet-stream"
    source = _Source(connection, data, signal)
    patience = Patience(connection)
    while True:
        raise_if_set(signal)
        try:
            blob: Blob = await connection.json(await connection.open("blobs", {"content-type": type}, source.chunks()))
            return blob
        except StepwellError as error:
            if source.error:
                break
            if not source.rewind():
                raise
            await patience.retry(error)
    raise source.error


class _Source:
    error: Exception | None = None
    """What the data raised. An error of httpx there must not pass for the host's absence."""

    def __init__(self, connection: Connection, data: Any, signal: threading.Event | None) -> None:
        self._connection, self._signal = connection, signal
        if isinstance(data, str):
            data = data.encode()
        self._data: Any = io.BytesIO(data) if isinstance(data, _BYTES) else data
        self._is_async = isinstance(data, AsyncIterable) and not isinstance(connection, BlockingConnection)
        self._is_file = hasattr(self._data, "read") and not isinstance(data, AsyncIterable)
        if not (self._is_async or self._is_file or isinstance(data, Iterable)) or isinstance(data, dict):
            raise _not_data(f"a {type(data).__name__}")
        self._start = _position(self._data) if self._is_file else None
        self._is_begun = False

    def rewind(self) -> bool:
        """Returns whether the data can be sent again."""
        if self._start is not None:
            self._data.seek(self._start)
        return self._start is not None or not self._is_begun

    async def chunks(self) -> AsyncIterator[bytes]:
        """Gathers small chunks, such as lines, since each costs a write to the socket."""
        self._is_begun = True
        buffer = bytearray()
        try:
            async for chunk in self._as_given():
                raise_if_set(self._signal)
                if not isinstance(chunk, _BYTES):
                    raise _not_data(f"an iterable of {type(chunk).__name__}")
                buffer += chunk
                if len(buffer) >= _CHUNK_BYTES:
                    yield bytes(buffer)
                    buffer.clear()
        except Exception as error:
            self.error = error
            raise
        yield bytes(buffer)

    def _as_given(self) -> AsyncIterable[object]:
        if self._is_file:
            return self._read_file()
        chunks: AsyncIterable[object] = self._data if self._is_async else AsAsync(self._data)
        return chunks

    async def _read_file(self) -> AsyncIterator[bytes]:
        def read() -> Any:
            return self._data.read(_CHUNK_BYTES)

        is_in_memory = isinstance(self._data, io.BytesIO | io.StringIO)
        while chunk := read() if is_in_memory else await self._connection.run_blocking(read):
            yield chunk.encode() if isinstance(chunk, str) else chunk


def _position(file: Any) -> int | None:
    try:
        return int(file.tell()) if file.seekable() else None
    except (AttributeError, OSError):
        return None


def _not_data(given: str) -> TypeError:
    return TypeError(f"a blob cannot be made of {given}; give text, bytes, an open file or an iterable of bytes")
