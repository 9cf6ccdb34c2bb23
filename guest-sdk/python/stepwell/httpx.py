"""Lets httpx make requests in a step's body: `httpx.AsyncClient(transport=Transport())`."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from ._exchange import REPLY_BYTES, Exchange
from ._failure import Failure, optional_millis

__all__ = ["Transport"]

# A body up to this size fits a socket's buffer, so writing it takes no time.
_BUFFERED_BYTES = 16 * 1024


class Transport(httpx.AsyncBaseTransport):
    """From edition 2 on, httpx's timeouts apply, and a network error is both httpx's own type and a `Failure`.

    In edition 1 the step's timeout takes their place, and the error is only a `Failure`. httpx follows redirects
    itself, if it is told to.
    """

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        exchange = Exchange(str(request.url))
        headers = [(name.decode(), value) for name, value in request.headers.raw]
        body = await request.aread()
        timeouts: dict[str, float | None] = request.extensions.get("timeout", {}) if exchange.edition > 1 else {}
        read = timeouts.get("read")
        write = timeouts.get("write") if len(body) > _BUFFERED_BYTES else 0
        with _as_httpx_error(exchange):
            await exchange.send(
                request.method,
                headers,
                body,
                connect_timeout_ms=optional_millis(timeouts.get("connect")),
                reply_timeout_ms=None if read is None or write is None else optional_millis(write + read),
            )
        return _Response(exchange, read)


class _Response(httpx.Response):
    def __init__(self, exchange: Exchange, read_timeout: float | None) -> None:
        headers = [(name.encode(), value) for name, value in exchange.headers]
        self._body = _Body(exchange, read_timeout)
        super().__init__(exchange.status, headers=headers, stream=self._body)

    async def aread(self) -> bytes:
        self._body.is_limited = self._body.exchange.edition > 1
        return await super().aread()

    def aiter_bytes(self, chunk_size: int | None = None) -> Any:
        """Edition 1 leaves decompression to httpx, except for brotli, for which httpx would need native code."""
        exchange = self._body.exchange
        is_for_host = exchange.edition > 1 or self.headers.get("content-encoding", "").lower() == "br"
        if hasattr(self, "_content") or "compressed" not in exchange.extra or not is_for_host:
            return super().aiter_bytes(chunk_size)
        exchange.decompress()
        return self.aiter_raw(chunk_size)


class _Body(httpx.AsyncByteStream):
    def __init__(self, exchange: Exchange, timeout: float | None) -> None:
        self.exchange = exchange
        self.is_limited = False
        self._timeout = timeout

    async def __aiter__(self) -> AsyncIterator[bytes]:
        length = 0
        while chunk := await self._chunk():
            length += len(chunk)
            if self.is_limited and length > REPLY_BYTES:
                raise self.exchange.refuse_as_too_large()
            yield chunk

    async def _chunk(self) -> bytes | None:
        with _as_httpx_error(self.exchange):
            try:
                async with asyncio.timeout(self._timeout):
                    return await self.exchange.chunk()
            except TimeoutError:
                self.exchange.close()
                message = f"the reply from {self.exchange.authority} paused for longer than the request's own timeout"
                raise Failure("http-failed", message, retryable=True, details={"cause": "reply-timeout"}) from None

    async def aclose(self) -> None:
        self.exchange.close()


def _both(kind: type[httpx.RequestError]) -> Any:
    def initialise(self: Any, failure: Failure) -> None:
        Failure.__init__(self, failure.code, failure.message, retryable=failure.retryable, details=failure.details)
        self._request = None

    return type(kind.__name__, (kind, Failure), {"__init__": initialise, "__module__": __name__})


# By the cause that the host gives, or else by the failure's code.
_ERRORS = {
    "connect": _both(httpx.ConnectError),
    "connect-timeout": _both(httpx.ConnectTimeout),
    "proxy": _both(httpx.ProxyError),
    "reply-timeout": _both(httpx.ReadTimeout),
    "timeout": _both(httpx.ReadTimeout),
    "http-failed": _both(httpx.ReadError),
    "invalid-reply": _both(httpx.DecodingError),
}


@contextmanager
def _as_httpx_error(exchange: Exchange) -> Iterator[None]:
    """A refusal such as `http-denied` stays a plain `Failure`, so that no library retries it as a network error."""
    try:
        yield
    except Failure as failure:
        kind = _ERRORS.get((failure.details or {}).get("cause", failure.code))
        if kind and exchange.edition > 1:
            raise kind(failure) from None
        raise
