"""Lets httpx make requests in a step's body: `httpx.AsyncClient(transport=Transport())`."""

from collections.abc import AsyncIterator

import httpx

from ._exchange import Exchange

__all__ = ["Transport"]


class Transport(httpx.AsyncBaseTransport):
    """The step's timeout takes the place of httpx's own."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        exchange = Exchange(str(request.url))
        headers = [(name.decode(), value) for name, value in request.headers.raw]
        await exchange.send(request.method, headers, await request.aread())
        return httpx.Response(
            exchange.status, headers=[(n.encode(), v) for n, v in exchange.headers], stream=_Body(exchange)
        )


class _Body(httpx.AsyncByteStream):
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self._exchange.chunk():
            yield chunk

    async def aclose(self) -> None:
        self._exchange.close()
