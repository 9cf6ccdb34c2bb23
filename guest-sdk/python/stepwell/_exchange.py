"""One request and its reply, over `wasi:http`."""

import asyncio
import json
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from ._bindings import HAS_HOST, Err, context, outgoing_handler, poll, streams
from ._bindings import http_types as types
from ._blocking import block
from ._errors import from_host
from ._failure import Failure
from ._wave import current_wave

T = TypeVar("T")

REPLY_BYTES = 32 << 20
"""The most that is read into memory at once."""

_CHUNK_BYTES = 64 * 1024
_SCHEMES: dict[str, Any] = {"http": types.Scheme_Http, "https": types.Scheme_Https}
# The host sets these itself, and refuses a request that has one.
_HOSTS_OWN = {"connection", "host", "keep-alive", "te", "transfer-encoding", "upgrade"}


class Exchange:
    status: int
    headers: list[tuple[str, bytes]]
    extra: dict[str, Any]
    """What the host adds to the reply, in the header `stepwell-extra`."""

    def __init__(self, url: str, *, blocks: bool = False) -> None:
        """With `blocks`, the coroutines of this exchange never suspend, so that `finish` can run them."""
        try:
            self._url = urlsplit(url)
            self.authority = (
                self._url.netloc if self._url.netloc.isascii() else self._url.netloc.encode("idna").decode()
            )
        except ValueError as error:
            raise _invalid(f"URL: {error}") from None
        if self._url.scheme not in _SCHEMES or not self.authority:
            raise _invalid("URL: it must start with http:// or https://")
        if (wave := current_wave.get()) is None:
            if HAS_HOST and asyncio.events._get_running_loop() is None:
                message = "top-level code cannot make a request, since it runs during the build; make it inside a step"
                raise Failure("http-denied", message)
            raise self._failure()
        self._wave = wave
        self._blocks = blocks
        self._waiting: asyncio.Future[None] | None = None
        self.edition = wave.edition
        self._held: list[Any] = []
        self._stream: streams.InputStream | None = None
        self._has_ended = False
        wave.clean_ups[self.close] = None

    async def send(self, method: str, headers: Iterable[tuple[str, bytes]], body: bytes, **options: Any) -> None:
        """Returns once the reply's headers have come. `options` are those of the header `stepwell-options`."""
        options.setdefault("decode", self.edition > 1)
        try:
            request = self._request(method, [*headers, ("stepwell-options", json.dumps(options).encode())])
            outgoing = request.body()
            self._held.append(outgoing)
            pending = outgoing_handler.handle(request, None)
            self._held.insert(0, pending)
            await self._write(outgoing, body)
            await self._until(pending.subscribe())
            ready: Any = pending.get()
            head = ready.value
            if isinstance(head, Err):
                raise head
            head = self._hold(head.value)
            with head.headers() as fields:
                entries = fields.entries()
            self.status = head.status()
            self.headers = [(name, value) for name, value in entries if name != "stepwell-extra"]
            self.extra = json.loads(dict(entries).get("stepwell-extra", b"{}"))
            self._stream = self._hold(self._hold(head.consume()).stream())
        except BaseException as error:
            self.close()
            if not isinstance(error, Err):
                raise
        if self._stream is None:
            raise self._failure()

    def _request(self, method: str, headers: Iterable[tuple[str, bytes]]) -> Any:
        part, url = "header", self._url
        try:
            kept = [(name, value) for name, value in headers if name.lower() not in _HOSTS_OWN]
            request = types.OutgoingRequest(types.Fields.from_list(kept))
            part = "method"
            request.set_method(types.Method_Other(method.upper()))
            part = "URL"
            request.set_scheme(_SCHEMES[url.scheme]())
            request.set_authority(self.authority)
            target = (url.path or "/") + (url.query and f"?{url.query}")
            request.set_path_with_query(quote(target, safe="%/?:@!$&'()*+,;=[]"))
        except Err:
            pass
        else:
            return request
        raise _invalid(part)

    async def _write(self, outgoing: Any, body: bytes) -> None:
        """If the host stops reading the body, the reply's error says why."""
        stream, at = self._hold(outgoing.write()), 0
        try:
            while at < len(body):
                if room := stream.check_write():
                    stream.write(body[at : at + room])
                    at += room
                else:
                    await self._until(stream.subscribe())
            self._held.pop().__exit__(None, None, None)
            types.OutgoingBody.finish(self._held.pop(), None)
        except Err:
            self._drop_all_but(1)

    async def chunk(self, timeout: float | None = None) -> bytes | None:
        """The next part of the reply's body as it arrives, or `None` at its end. `timeout` limits a pause."""
        while self._stream is not None:
            try:
                chunk: bytes = self._stream.read(_CHUNK_BYTES)
            except Err as end:
                self._has_ended = isinstance(end.value, streams.StreamError_Closed)
                self.close()
                break
            if chunk:
                return chunk
            try:
                await self._until(self._stream.subscribe(), timeout)
            except TimeoutError:
                self.close()
                message = f"the reply from {self.authority} paused for longer than the request's own timeout"
                raise Failure("http-failed", message, retryable=True, details={"cause": "reply-timeout"}) from None
        if self._has_ended:
            return None
        raise self._failure()

    async def _until(self, pollable: poll.Pollable, timeout: float | None = None) -> None:
        ready = self._waiting = self._wave.watch(pollable)
        try:
            if self._blocks:
                if not block(self._wave, ready, timeout):
                    raise TimeoutError
            elif timeout is None:
                await ready
            else:
                async with asyncio.timeout(timeout):
                    await ready
        finally:
            self._waiting = None
            self._wave.unwatch(ready)

    def decompress(self) -> None:
        """Edition 1 gets a body's bytes as they came, since it may decompress them itself, unless this is called."""
        if "compressed" in self.extra:
            context.decode_reply(self.extra.pop("compressed"))

    def refuse_as_too_large(self) -> Failure:
        self.close()
        message = f"the reply from {self.authority} has more than {REPLY_BYTES} bytes; read its chunks"
        return Failure("too-large", message)

    def close(self) -> None:
        self._stream = None
        if self._waiting is not None:
            self._wave.unwatch(self._waiting)
        self._drop_all_but(0)
        self._wave.clean_ups.pop(self.close, None)

    def _hold(self, resource: T) -> T:
        self._held.append(resource)
        return resource

    def _drop_all_but(self, count: int) -> None:
        """The host traps unless a resource is dropped ahead of the one that it came from."""
        while len(self._held) > count:
            self._held.pop().__exit__(None, None, None)

    def _failure(self) -> Failure:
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


def _invalid(part: str) -> Failure:
    return Failure("invalid-request", f"the request has an invalid {part}")
