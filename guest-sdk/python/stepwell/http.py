"""A small HTTP client, for step bodies. The host fills in `{{secret:NAME}}` in a header as the request leaves."""

import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypedDict, TypeVar, Unpack
from urllib.parse import urlencode

from ._exchange import Exchange
from ._failure import Failure
from ._json import Unfit, convert, encode

__all__ = ["Response", "get", "post", "request"]

T = TypeVar("T")

_REPLY_BYTES = 32 << 20
_EXCERPT_BYTES = 1024
_ANY: Any = Any


class _Options(TypedDict, total=False):
    params: Mapping[str, Any]
    headers: Mapping[str, str]
    json: Any
    body: bytes | str
    any_status: bool


class Response:
    """A reply whose body is still to be read."""

    def __init__(self, exchange: Exchange) -> None:
        self.status = exchange.status
        self.headers = {name: value.decode(errors="replace") for name, value in reversed(exchange.headers)}
        """The first of each name, which is in lower case."""
        self._exchange = exchange

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body as it arrives, without a limit."""
        while chunk := await self._exchange.chunk():
            yield chunk

    async def lines(self) -> AsyncIterator[str]:
        """The body's lines as they arrive, without their ends."""
        line = bytearray()
        async for chunk in self.chunks():
            *ended, rest = chunk.split(b"\n")
            for piece in ended:
                yield (line + piece).removesuffix(b"\r").decode(errors="replace")
                line.clear()
            self._extend(line, rest)
        if line:
            yield line.decode(errors="replace")

    async def read(self) -> bytes:
        """The whole body, up to 32 MiB."""
        whole = bytearray()
        async for chunk in self.chunks():
            self._extend(whole, chunk)
        return bytes(whole)

    async def text(self) -> str:
        return (await self.read()).decode(errors="replace")

    async def json(self, shape: type[T] = _ANY) -> T:
        try:
            value: T = convert(json.loads(await self.read()), shape, "the value")
        except (ValueError, Unfit) as error:
            message = f"the reply from {self._exchange.authority} is not the JSON that was expected: {error}"
            raise Failure("invalid-reply", message) from None
        return value

    def _extend(self, buffer: bytearray, chunk: bytes) -> None:
        if len(buffer) + len(chunk) > _REPLY_BYTES:
            self._exchange.close()
            message = f"the reply from {self._exchange.authority} has more than {_REPLY_BYTES} bytes; read its chunks"
            raise Failure("too-large", message)
        buffer += chunk

    async def _refusal(self) -> Failure:
        excerpt, delay, after = b"", None, self.headers.get("retry-after", "")
        with suppress(Failure):
            excerpt = (await self._exchange.chunk() or b"")[:_EXCERPT_BYTES]
        self._exchange.close()
        if retryable := self.status >= 500 or self.status in (408, 425, 429):
            with suppress(ValueError):
                delay = int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - time.time()
        message = f"{self._exchange.authority} answered {self.status}: {excerpt.decode(errors='replace')}"
        return Failure(f"http-{self.status}", message, retryable=retryable, retry_after=delay)


async def request(method: str, url: str, **options: Unpack[_Options]) -> Response:
    """Gives the reply once its headers have come. Redirects are not followed.

    Unless `any_status` is set, a status other than 2xx raises the failure `http-STATUS`. That is retryable
    for 408, 425, 429 and 5xx, after `Retry-After` if that is given.
    """
    if unknown := options.keys() - _Options.__optional_keys__:
        raise Failure("invalid-request", f"a request has no option {min(unknown)!r}")
    headers = {name.lower(): value for name, value in options.get("headers", {}).items()}
    body = options.get("body", b"")
    if "json" in options:
        body = encode("the request's body", options["json"])
        headers.setdefault("content-type", "application/json")
    if params := options.get("params"):
        url += ("&" if "?" in url else "?") + urlencode(params, doseq=True)
    exchange = Exchange(url)
    fields = [(name, str(value).encode()) for name, value in headers.items()]
    await exchange.send(method, fields, body.encode() if isinstance(body, str) else bytes(body))
    response = Response(exchange)
    if options.get("any_status") or 200 <= response.status < 300:
        return response
    raise await response._refusal()


async def get(url: str, **options: Unpack[_Options]) -> Response:
    return await request("GET", url, **options)


async def post(url: str, **options: Unpack[_Options]) -> Response:
    return await request("POST", url, **options)
