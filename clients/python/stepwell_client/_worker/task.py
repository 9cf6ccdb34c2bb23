"""What a task's function gets as its second argument."""

import threading

from .._connection import AsyncConnection, BlockingConnection, finish
from .._download import AsyncBlobReader, BlobRange, BlobReader, Download
from .._types import Blob
from .._types import Task as ClaimedTask
from .._upload import AsyncBlobData, BlobData, upload


class _Attempt:
    def __init__(self, claimed: ClaimedTask, signal: threading.Event) -> None:
        self.key: str = claimed["key"]
        """The same on every attempt of this call, and on no other. Use it as an idempotency key."""
        self.attempt: int = claimed["attempt"]
        """Counts from 1."""
        self.run: str = claimed["run"]
        """The id of the run that made the call."""
        self.signal = signal
        """Is set once nobody wants the result: after a cancel, a lost race, the timeout or the worker's stop."""


class Task(_Attempt):
    """One attempt at a task, for a function that blocks. Once `signal` is set, its blobs raise `interrupted`."""

    def __init__(self, claimed: ClaimedTask, signal: threading.Event, connection: BlockingConnection) -> None:
        super().__init__(claimed, signal)
        self._connection = connection

    def put_blob(self, data: BlobData, *, type: str | None = None) -> Blob:
        """As `Client.put_blob`."""
        return finish(upload(self._connection, data, type, self.signal))

    def get_blob(self, blob: Blob, *, range: BlobRange | None = None) -> BlobReader:
        """As `Client.get_blob`."""
        return BlobReader(finish(Download(self._connection, blob, range, self.signal).begin()))


class AsyncTask(_Attempt):
    """One attempt at a task, for an async function. That function is cancelled when `signal` is set."""

    def __init__(self, claimed: ClaimedTask, signal: threading.Event, connection: AsyncConnection) -> None:
        super().__init__(claimed, signal)
        self._connection = connection
        self._readers: list[AsyncBlobReader] = []

    async def put_blob(self, data: AsyncBlobData, *, type: str | None = None) -> Blob:
        """As `AsyncClient.put_blob`."""
        return await upload(self._connection, data, type)

    async def get_blob(self, blob: Blob, *, range: BlobRange | None = None) -> AsyncBlobReader:
        """As `AsyncClient.get_blob`. The reader is closed when the function ends."""
        reader = AsyncBlobReader(await Download(self._connection, blob, range).begin())
        self._readers.append(reader)
        return reader

    async def _close_readers(self) -> None:
        for reader in self._readers:
            await reader.aclose()
