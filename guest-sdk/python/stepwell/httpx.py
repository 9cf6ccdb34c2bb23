"""A transport for httpx. A client needs none, since httpx's default transports use the host too."""

from collections.abc import AsyncIterator
from typing import Any

import httpx

from ._exchange import Exchange
from ._libraries.transports import Flavour

__all__ = ["Transport"]

_flavour = Flavour(httpx)


class Transport(httpx.AsyncBaseTransport):
    """From edition 2 on, httpx's timeouts apply, and a network error is both httpx's own type and a `Failure`.

    In edition 1 the step's timeout takes their place, and the error is only a `Failure`. httpx follows redirects
    itself, if it is told to.
    """

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        exchange = Exchange(str(request.url))
        body = await request.aread()
        if exchange.edition > 1:
            response: httpx.Response = await _flavour.send(exchange, request, body)
            return response
        await exchange.send(request.method, [(name.decode(), value) for name, value in request.headers.raw], body)
        return _Edition1Response(exchange)


class _Edition1Response(httpx.Response):
    def __init__(self, exchange: Exchange) -> None:
        headers = [(name.encode(), value) for name, value in exchange.headers]
        super().__init__(exchange.status, headers=headers, stream=_Edition1Body(exchange))
        self._exchange = exchange

    def aiter_bytes(self, chunk_size: int | None = None) -> Any:
        """Leaves decompression to httpx, except for brotli, for which httpx would need native code."""
        is_for_host = self.headers.get("content-encoding", "").lower() == "br"
        if hasattr(self, "_content") or "compressed" not in self._exchange.extra or not is_for_host:
            return super().aiter_bytes(chunk_size)
        self._exchange.decompress()
        return self.aiter_raw(chunk_size)


class _Edition1Body(httpx.AsyncByteStream):
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self._exchange.chunk():
            yield chunk

    async def aclose(self) -> None:
        self._exchange.close()
