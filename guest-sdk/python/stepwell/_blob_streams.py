"""Writes and reads blobs, by requests that the host itself answers."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable
from urllib.parse import quote

from ._blob import Blob, id_of
from ._exchange import Exchange
from ._failure import Failure
from .http import Response

BlobData = str | bytes | bytearray | memoryview | Response | Iterable[bytes] | AsyncIterable[bytes]
BlobRange = tuple[int] | tuple[int, int | None]

_URL = "http://blobs.stepwell.invalid/"
_BYTES = (bytes, bytearray, memoryview)
# Each write waits for the host, so small chunks, such as lines, are gathered up to this size.
_WRITE_BYTES = 64 << 10


async def put(data: BlobData, type: str | None) -> Blob:
    if type is None:
        type = "text/plain; charset=utf-8" if isinstance(data, str) else "application/octet-stream"
    chunks = _chunks_of(data)
    exchange = Exchange(_URL)
    await exchange.send("POST", [("content-type", type.encode())], _gathered(chunks), blobs=True)
    return await Response(exchange, _URL).json(Blob)


async def get(blob: Blob, range: BlobRange | None) -> Response:
    url = _URL + quote(id_of(blob), safe="")
    headers = [] if range is None else [("range", _range_header(range))]
    exchange = Exchange(url)
    await exchange.send("GET", headers, b"", blobs=True)
    return Response(exchange, url)


def _chunks_of(data: BlobData) -> AsyncIterable[object]:
    if isinstance(data, Response):
        # A blob has no `Content-Encoding`, so nobody could tell later that its bytes are compressed.
        data._exchange.decompress()
        return data.chunks()
    if isinstance(data, str):
        return _each([data.encode()])
    if isinstance(data, _BYTES):
        return _each([data])
    if isinstance(data, AsyncIterable):
        return data
    if isinstance(data, Iterable) and not isinstance(data, dict):
        return _each(data)
    raise _not_data(f"a {type(data).__name__}")


async def _each(chunks: Iterable[object]) -> AsyncIterator[object]:
    for chunk in chunks:
        yield chunk


async def _gathered(chunks: AsyncIterable[object]) -> AsyncIterator[bytes]:
    buffer = bytearray()
    async for chunk in chunks:
        if not isinstance(chunk, _BYTES):
            raise _not_data(f"an iterable of {type(chunk).__name__}")
        if not buffer and len(chunk) >= _WRITE_BYTES:
            yield bytes(chunk)
            continue
        buffer += chunk
        if len(buffer) >= _WRITE_BYTES:
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer)


def _not_data(given: str) -> Failure:
    remedy = "give text, bytes, a reply or an iterable of bytes"
    return Failure("invalid-request", f"a blob cannot be made of {given}; {remedy}")


def _range_header(range: BlobRange) -> bytes:
    match range:
        case (int(start),) | (int(start), None) if start >= 0:
            return b"bytes=%d-" % start
        case (int(start), int(end)) if 0 <= start < end:
            return b"bytes=%d-%d" % (start, end - 1)
    raise Failure("invalid-range", f"{range!r:.100} is no range; give (start, end), where 0 <= start < end")
