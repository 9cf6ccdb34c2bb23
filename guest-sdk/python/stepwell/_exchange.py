"""One request and its reply, over `wasi:http`."""

import asyncio
import json
from collections.abc import AsyncIterable, Coroutine, Iterable
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from ._bindings import HAS_HOST, context, native
from ._blocking import block
from ._bodies import Owner, current_owner
from ._errors import from_host
from ._failure import Failure

T = TypeVar("T")

REPLY_BYTES = 32 << 20
"""The most that is read into memory at once."""

# These describe a connection, which is the host's business. It refuses a request that has any of them but `te`,
# which release 1 did not send either.
_HOSTS_OWN = {
    "connection",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
}
_to_json = json.JSONEncoder().encode
# Nearly every request of an edition has the same options, so their JSON is made during the build.
_USUAL_OPTIONS = [
    (options, _to_json(options).encode())
    for options in ({"redirect": "follow", "decode": True}, {"redirect": "manual", "decode": False})
]


class Exchange:
    status: int
    headers: list[tuple[str, bytes]]
    extra: dict[str, Any]
    """What the host adds to the reply, in the header `stepwell-extra`."""
    _owner: Owner | None = None

    def __init__(self, url: str, *, blocks: bool = False) -> None:
        """With `blocks`, the coroutines of this exchange never suspend, so that `finish` can run them."""
        try:
            self._url = urlsplit(url)
            self.authority = (
                self._url.netloc if self._url.netloc.isascii() else self._url.netloc.encode("idna").decode()
            )
        except ValueError as error:
            raise _invalid(f"URL: {error}") from None
        if self._url.scheme not in ("http", "https") or not self.authority:
            raise _invalid("URL: it must start with http:// or https://")
        if (owner := current_owner.get()) is None:
            if HAS_HOST and asyncio.events._get_running_loop() is None:
                message = "top-level code cannot make a request, since it runs during the build; make it inside a step"
                raise Failure("http-denied", message)
            raise self._failure()
        if owner.is_stopped:
            raise _interrupted("the step's attempt has ended, so its code can make no more requests")
        self._owner, self._bodies = owner, owner.bodies
        self._blocks = blocks
        self._waiting: asyncio.Future[None] | None = None
        self.edition = owner.bodies.edition
        self._request: native.Request | None = None
        self._has_ended = False
        owner.bodies.requests[self] = owner

    @property
    def is_awaited(self) -> bool:
        return self._waiting is not None

    async def send(
        self,
        method: str,
        headers: Iterable[tuple[str, bytes]],
        body: bytes | AsyncIterable[bytes],
        **options: Any,
    ) -> None:
        """Returns once the reply's headers have come. `options` are those of the header `stepwell-options`.

        A body that is a stream is read no faster than the host takes it.
        """
        options.setdefault("decode", self.edition > 1)
        whole, stream = (b"", body) if hasattr(body, "__aiter__") else (bytes(body), None)
        url = self._url
        fields = [field for field in headers if field[0].lower() not in _HOSTS_OWN]
        fields.append(("stepwell-options", _encode_options(options)))
        try:
            target = quote((url.path or "/") + (url.query and f"?{url.query}"), safe="%/?:@!$&'()*+,;=[]")
            request = native.Request(method.upper(), url.scheme == "https", self.authority, target, fields, whole)
        except ValueError as error:
            self.close()
            raise _invalid("character" if isinstance(error, UnicodeError) else str(error)) from None
        self._request = request
        try:
            if stream is not None:
                await self._upload(request, stream)
            while (head := request.head()) is None:
                await self._until(request)
        except BaseException:
            self.close()
            raise
        if head is False:
            self.close()
            raise self._failure()
        self.status, entries = head
        self.headers = [entry for entry in entries if entry[0] != "stepwell-extra"]
        self.extra = json.loads(dict(entries)["stepwell-extra"]) if len(entries) > len(self.headers) else {}

    async def _upload(self, request: native.Request, stream: AsyncIterable[bytes]) -> None:
        async for chunk in stream:
            written = request.write(chunk, 0)
            while written is not None and written < len(chunk):
                await self._until(request)
                written = request.write(chunk, written)
            if written is None:
                return

    async def chunk(self, timeout: float | None = None) -> bytes | None:
        """The next part of the reply's body as it arrives, or `None` at its end. `timeout` limits a pause."""
        # Handler code may have been handed a reply that is still open, and must not see the network.
        while (request := self._request) is not None and self._bodies.running:
            if chunk := request.read():
                return chunk
            if chunk is not None:
                self._has_ended = chunk is not False
                self.close()
                break
            try:
                await self._until(request, timeout)
            except TimeoutError:
                self.close()
                message = f"the reply from {self.authority} paused for longer than the request's own timeout"
                raise Failure("http-failed", message, retryable=True, details={"cause": "reply-timeout"}) from None
        if self._has_ended:
            return None
        raise self._failure()

    async def _until(self, request: native.Request, timeout: float | None = None) -> None:
        if timeout is None and self._bodies.wait_in_place(request):
            return
        ready = self._waiting = self._bodies.watch(request)
        try:
            if self._blocks:
                if not block(self._bodies, ready, timeout):
                    raise TimeoutError
            elif timeout is None:
                await ready
            else:
                async with asyncio.timeout(timeout):
                    await ready
        finally:
            self._waiting = None
            self._bodies.unwatch(ready)

    def decompress(self) -> None:
        """Edition 1 gets a body's bytes as they came, since it may decompress them itself, unless this is called."""
        if "compressed" in self.extra:
            context.decode_reply(self.extra.pop("compressed"))

    def refuse_as_too_large(self) -> Failure:
        self.close()
        message = f"the reply from {self.authority} has more than {REPLY_BYTES} bytes; read its chunks"
        return Failure("too-large", message)

    def close(self) -> None:
        if self._waiting is not None:
            self._bodies.unwatch(self._waiting)
        if self._request is not None:
            self._request.close()
            self._request = None
        self._bodies.requests.pop(self, None)

    def _failure(self) -> Failure:
        if self._owner and self._owner.is_stopped and current_owner.get():
            return _interrupted(f"the attempt that made the request to {self.authority} has ended")
        failure = context.http_failure(self.authority)
        return from_host(failure) if failure else Failure("http-failed", "the request is closed", retryable=True)


def finish(call: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine of an exchange that blocks."""
    try:
        call.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a blocking exchange has suspended")


def _encode_options(options: dict[str, Any]) -> bytes:
    for usual, encoded in _USUAL_OPTIONS:
        if options == usual:
            return encoded
    return _to_json(options).encode()


def _interrupted(message: str) -> Failure:
    """It is retryable for the sake of another body, which may have been waiting for the same request."""
    return Failure("interrupted", message, retryable=True)


def _invalid(part: str) -> Failure:
    return Failure("invalid-request", f"the request has an invalid {part}")
