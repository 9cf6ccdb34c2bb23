"""A small HTTP client, for step bodies. The host fills in `{{secret:NAME}}` in a header as the request leaves."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, TypedDict, TypeVar, Unpack
from urllib.parse import urlencode

from ._blob import Blob, id_of
from ._bodies import current_owner
from ._charset import Charset
from ._exchange import REPLY_BYTES, Exchange
from ._failure import Failure
from ._json import Unfit, convert, encode
from ._status import is_retryable, retry_delay

__all__ = ["Response", "get", "post", "request"]

T = TypeVar("T")

_EXCERPT_BYTES = 1024
_REDIRECTS = (301, 302, 303, 307, 308)
_ANY: Any = Any


class _Options(TypedDict, total=False):
    params: Mapping[str, Any]
    headers: Mapping[str, str | bytes | None]
    json: Any
    body: bytes | str
    blob: Blob
    any_status: bool
    redirect: Literal["follow", "manual", "error"]


class Response:
    """A reply whose body is still to be read.

    The host undoes gzip, deflate and brotli. In edition 1 it does so only for `text`, `lines` and `json`.
    """

    def __init__(self, exchange: Exchange, url: str) -> None:
        self._exchange = exchange
        self.status = exchange.status
        self.url: str = exchange.extra.get("url", url)
        """The URL that answered, after any redirects."""

    def __del__(self) -> None:
        # A run may have only so many requests open, and a body need not read its replies.
        self._exchange.close()

    @cached_property
    def headers(self) -> dict[str, str]:
        """The first of each name, which is in lower case."""
        return {name: value.decode(errors="replace") for name, value in reversed(self._exchange.headers)}

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body as it arrives, without a limit."""
        while chunk := await self._exchange.chunk():
            yield chunk

    async def lines(self) -> AsyncIterator[str]:
        """The body's lines as they arrive, without their ends."""
        self._exchange.decompress()
        charset = self._charset()
        if charset.is_wide:
            *whole, last = re.split("\r?\n", await self.text())
            for text in [*whole, last] if last else whole:
                yield text
            return
        line = bytearray()
        async for chunk in self.chunks():
            *ended, rest = chunk.split(b"\n")
            for piece in ended:
                yield self._decode((line + piece).removesuffix(b"\r"), charset)
                line.clear()
            self._extend(line, rest)
        if line:
            yield self._decode(line, charset)

    async def read(self) -> bytes:
        """The whole body, up to 32 MiB."""
        whole = bytearray()
        # The loop has to keep track of each async generator, so `chunks` would cost more.
        while chunk := await self._exchange.chunk():
            self._extend(whole, chunk)
        return bytes(whole)

    async def text(self) -> str:
        """The whole body, in the charset that `Content-Type` declares, or else in UTF-8."""
        self._exchange.decompress()
        return self._decode(await self.read(), self._charset())

    async def json(self, shape: type[T] = _ANY) -> T:
        self._exchange.decompress()
        try:
            value: T = convert(json.loads(await self.read()), shape, "the value")
        except (ValueError, Unfit) as error:
            message = f"the reply from {self._exchange.authority} is not the JSON that was expected: {error}"
            raise Failure("invalid-reply", message) from None
        return value

    def _charset(self) -> Charset:
        return Charset(self.headers.get("content-type", ""), self._exchange.edition)

    def _decode(self, data: bytes | bytearray, charset: Charset) -> str:
        try:
            return charset.decode(data)
        except UnicodeError:
            authority = self._exchange.authority
            message = f'the reply from {authority} is in the unknown charset "{charset.label}"; read its bytes'
            raise Failure("invalid-reply", message) from None

    def _extend(self, buffer: bytearray, chunk: bytes) -> None:
        if len(buffer) + len(chunk) > REPLY_BYTES:
            raise self._exchange.refuse_as_too_large()
        buffer += chunk

    async def _refusal(self) -> Failure:
        answered = f"{self._exchange.authority} answered {self.status}"
        if location := self._exchange.extra.get("location"):
            self._exchange.close()
            remedy = "call that URL, or set `edition = 2` in handler.toml to follow redirects"
            return Failure(f"http-{self.status}", f"{answered}, a redirect to {location}; {remedy}")
        excerpt = b""
        self._exchange.decompress()
        with suppress(Failure):
            excerpt = (await self._exchange.chunk() or b"")[:_EXCERPT_BYTES]
        self._exchange.close()
        retryable = is_retryable(self.status)
        delay = retry_delay(self.headers.get("retry-after", "")) if retryable else None
        message = f"{answered}: {excerpt.decode(errors='replace')}"
        return Failure(f"http-{self.status}", message, retryable=retryable, retry_after=delay)


async def request(method: str, url: str, **options: Unpack[_Options]) -> Response:
    """Gives the reply once its headers have come.

    With `blob`, the host streams that blob as the body, which never enters the guest's memory.

    `redirect` is "follow", "manual" to get a redirect as the reply, or "error" to fail at one. By default, edition 2
    follows redirects, and edition 1 treats them as any other status.

    Unless `any_status` is set, a status other than 2xx raises the failure `http-STATUS`. That is retryable
    for 408, 425, 429 and 5xx, after `Retry-After` if that is given.
    """
    if unknown := options.keys() - _Options.__optional_keys__:
        raise Failure("invalid-request", f"a request has no option {min(unknown)!r}")
    if (redirect := options.get("redirect")) not in (None, "follow", "manual", "error"):
        raise Failure("invalid-request", f'{redirect!r} is no value for `redirect`; give "follow", "manual" or "error"')
    owner = current_owner.get()
    is_edition_1 = owner is None or owner.bodies.edition == 1
    headers = {name.lower(): value for name, value in options.get("headers", {}).items()}
    body = options.get("body", b"")
    if "json" in options:
        if "body" in options and not is_edition_1:
            raise Failure("invalid-request", "a request has one body; give either `json` or `body`")
        body = encode("the request's body", options["json"])
        headers.setdefault("content-type", "application/json")
    for_host: dict[str, Any] = {}
    if "blob" in options:
        if "json" in options or "body" in options:
            raise Failure("invalid-request", "a request has one body; with `blob`, give neither `json` nor `body`")
        for_host["body_blob"] = id_of(options["blob"])
        # The host states the blob's length, and WASI would compare this header with the empty body.
        headers.pop("content-length", None)
    if params := options.get("params"):
        url = _with_query(url, urlencode(params if is_edition_1 else _without_none(params), doseq=True))
    exchange = Exchange(url)
    fields = [(name, _field(value)) for name, value in headers.items() if value is not None or is_edition_1]
    for_host["redirect"] = redirect or ("manual" if is_edition_1 else "follow")
    await exchange.send(method, fields, body.encode() if isinstance(body, str) else bytes(body), **for_host)
    response = Response(exchange, url)
    is_wanted_redirect = redirect == "manual" and response.status in _REDIRECTS
    if options.get("any_status") or is_wanted_redirect or 200 <= response.status < 300:
        return response
    raise await response._refusal()


async def get(url: str, **options: Unpack[_Options]) -> Response:
    return await request("GET", url, **options)


async def post(url: str, **options: Unpack[_Options]) -> Response:
    return await request("POST", url, **options)


def _field(value: object) -> bytes:
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else str(value).encode()


def _without_none(params: Any) -> list[tuple[str, Any]]:
    # `urlencode` takes a list of pairs too.
    pairs = params.items() if hasattr(params, "items") else params
    return [
        (name, [item for item in value if item is not None] if isinstance(value, list | tuple) else value)
        for name, value in pairs
        if value is not None
    ]


def _with_query(url: str, query: str) -> str:
    if not query:
        return url
    start, mark, fragment = url.partition("#")
    return f"{start}{'&' if '?' in start else '?'}{query}{mark}{fragment}"
