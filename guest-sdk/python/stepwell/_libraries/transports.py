"""Has the default transports of httpx, and of its fork httpx2, send their requests through the host."""

import inspect
from collections.abc import AsyncIterator, Iterator
from typing import Any

from .._exchange import REPLY_BYTES, Exchange, finish
from .._failure import Failure
from . import options
from .network import also_a_failure, cause_of, timeouts
from .refusals import carried

_ERRORS = {
    "connect": "ConnectError",
    "connect-timeout": "ConnectTimeout",
    "proxy": "ProxyError",
    "reply-timeout": "ReadTimeout",
    "timeout": "ReadTimeout",
    "http-failed": "ReadError",
    "invalid-reply": "DecodingError",
}


class Flavour:
    """The classes that one of the two packages needs."""

    def __init__(self, httpx: Any) -> None:
        self._errors = {cause: also_a_failure(getattr(httpx, name)) for cause, name in _ERRORS.items()}
        self._body = type("Body", (_Body, httpx.SyncByteStream, httpx.AsyncByteStream), {})
        self._response = type("Response", (_Response, httpx.Response), {})

    async def send(self, exchange: Exchange, request: Any, body: bytes) -> Any:
        limits = request.extensions.get("timeout", {})
        read = limits.get("read")
        headers = [(name.decode(), value) for name, value in request.headers.raw]
        try:
            await exchange.send(
                request.method,
                headers,
                body,
                decode=True,
                **timeouts(limits.get("connect"), limits.get("write"), read, body),
            )
        except Failure as failure:
            raise self.error_for(failure) from None
        stream = self._body(self, exchange, read)
        fields = [(name.encode(), value) for name, value in exchange.headers]
        response = self._response(exchange.status, headers=fields, stream=stream)
        response._stepwell_body = stream
        return response

    def error_for(self, failure: Failure) -> BaseException:
        """A refusal such as `http-denied` stays a plain `Failure`, so that no library retries it as a network error."""
        kind = self._errors.get(cause_of(failure))
        return kind(failure) if kind else carried(failure)


class _Body:
    def __init__(self, flavour: Flavour, exchange: Exchange, timeout: float | None) -> None:
        self.room: float = float("inf")
        self._flavour, self._exchange, self._timeout = flavour, exchange, timeout

    async def _chunk(self) -> bytes | None:
        try:
            chunk = await self._exchange.chunk(self._timeout)
            self.room -= len(chunk or b"")
            if self.room < 0:
                raise self._exchange.refuse_as_too_large()
        except Failure as failure:
            raise self._flavour.error_for(failure) from None
        return chunk

    def __iter__(self) -> Iterator[bytes]:
        while chunk := finish(self._chunk()):
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self._chunk():
            yield chunk

    def close(self) -> None:
        self._exchange.close()

    async def aclose(self) -> None:
        self._exchange.close()


class _Response:
    """Limits a reply that is read whole."""

    _stepwell_body: _Body

    def read(self) -> Any:
        self._stepwell_body.room = REPLY_BYTES
        return super().read()  # type: ignore[misc]

    async def aread(self) -> Any:
        self._stepwell_body.room = REPLY_BYTES
        return await super().aread()  # type: ignore[misc]


def adapt(httpx: Any) -> None:
    """Changes the classes in place, because SDKs make these transports themselves, and subclass them."""
    flavour = Flavour(httpx)
    parameters = list(inspect.signature(httpx.HTTPTransport).parameters)

    def initialise(self: Any, *arguments: Any, **settings: Any) -> None:
        if unknown := settings.keys() - parameters:
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {min(unknown)!r}")
        self._settings = dict(zip(parameters, arguments, strict=False)) | settings

    def begin(transport: Any, request: Any, *, blocks: bool) -> Exchange:
        try:
            _check(transport._settings, request)
            return Exchange(str(request.url), blocks=blocks)
        except Failure as refusal:
            raise carried(refusal) from None

    def handle_request(self: Any, request: Any) -> Any:
        body = b"".join(request.stream)
        return finish(flavour.send(begin(self, request, blocks=True), request, body))

    async def handle_async_request(self: Any, request: Any) -> Any:
        body = b"".join([part async for part in request.stream])
        return await flavour.send(begin(self, request, blocks=False), request, body)

    httpx.HTTPTransport.__init__ = httpx.AsyncHTTPTransport.__init__ = initialise
    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request
    # There is no pool to open or close.
    for name in ("__enter__", "__exit__", "close"):
        setattr(httpx.HTTPTransport, name, getattr(httpx.BaseTransport, name))
    for name in ("__aenter__", "__aexit__", "aclose"):
        setattr(httpx.AsyncHTTPTransport, name, getattr(httpx.AsyncBaseTransport, name))


def _check(settings: dict[str, Any], request: Any) -> None:
    options.check_route(
        settings.get("proxy"),
        uds=settings.get("uds"),
        local_address=settings.get("local_address"),
        sni_hostname=request.extensions.get("sni_hostname"),
    )
    authority = request.url.netloc.decode()
    options.check_host_header(request.headers.get("host", authority), authority)
    if request.url.scheme == "https":
        options.check_tls(settings.get("verify"), settings.get("cert"))
