"""Has `http.client` send its requests through the host, and with it urllib, urllib3 and requests.

A connection gets a stand-in for its socket, which takes one request as HTTP/1.1 and gives the reply back in that form.
So each library still builds requests, parses replies, decompresses and retries in its own way.
"""

import io
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from .._exchange import Exchange, finish
from .._failure import Failure
from . import options
from .network import also_a_failure, cause_of, timeouts
from .refusals import carried

_ConnectError, _Timeout, _ReadError = map(also_a_failure, (ConnectionRefusedError, TimeoutError, ConnectionResetError))
_ERRORS = {
    "connect": _ConnectError,
    "proxy": _ConnectError,
    "connect-timeout": _Timeout,
    "reply-timeout": _Timeout,
    "timeout": _Timeout,
    "http-failed": _ReadError,
}
_CONNECT_CAUSES = ("connect", "proxy", "connect-timeout")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def _error_for(failure: Failure) -> BaseException:
    kind = _ERRORS.get(cause_of(failure))
    return kind(failure) if kind else carried(failure)


class _Socket:
    def __init__(
        self, connection: Any, scheme: str, check: Callable[[], None], error_for: Callable[[Failure], BaseException]
    ) -> None:
        try:
            options.check_route(connection._tunnel_host, source_address=connection.source_address)
            if scheme == "https":
                check()
        except Failure as refusal:
            raise carried(refusal) from None
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        port = connection.port
        self._origin = f"{scheme}://{host}" + ("" if port in (None, 443 if scheme == "https" else 80) else f":{port}")
        self._error_for = error_for
        self._sent = io.BytesIO()
        # Anything but a number is a library's mark for the default, which is no timeout.
        self._timeout = connection.timeout if isinstance(connection.timeout, int | float) else None
        self._connect_timeout = self._timeout

    def sendall(self, data: bytes) -> None:
        self._sent.write(data)

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def gettimeout(self) -> float | None:
        return self._timeout

    def setsockopt(self, *arguments: Any) -> None:
        pass

    def close(self) -> None:
        """As with a real socket, the reply's file outlives this."""

    def makefile(self, mode: str) -> io.BufferedReader:
        method, target, headers, body = _parse(self._sent)
        try:
            options.check_route(proxy=target.startswith(("http://", "https://")))
            exchange = Exchange(self._origin + target, blocks=True)
            for name, value in headers:
                if name == "host":
                    options.check_host_header(value.decode("latin-1"), exchange.authority)
            limits = timeouts(self._connect_timeout, self._timeout, self._timeout, body)
            finish(exchange.send(method, headers, body, decode=False, **limits))
        except Failure as failure:
            raise self._error_for(failure) from None
        return io.BufferedReader(_Reply(exchange, method, self))


def _parse(sent: io.BytesIO) -> tuple[str, str, list[tuple[str, bytes]], bytes]:
    sent.seek(0)
    method, target, _ = sent.readline().decode().split(" ")
    fields = (line.partition(b":") for line in iter(lambda: sent.readline().rstrip(b"\r\n"), b""))
    # The host sends a body whole, without asking first.
    headers = [(name.decode().lower(), value.strip()) for name, _, value in fields if name.lower() != b"expect"]
    if dict(headers).get("transfer-encoding", b"").lower() != b"chunked":
        return method, target, headers, sent.read()
    chunks = []
    while size := int(sent.readline().partition(b";")[0], 16):
        chunks.append(sent.read(size))
        sent.readline()
    return method, target, headers, b"".join(chunks)


class _Reply(io.RawIOBase):
    def __init__(self, exchange: Exchange, method: str, socket: _Socket) -> None:
        self._exchange, self._socket = exchange, socket
        headers = dict(exchange.headers)
        has_body = method != "HEAD" and exchange.status not in (204, 304)
        # Libraries pass on each chunk as it comes only if the reply is chunked.
        self._is_chunked = has_body and "content-length" not in headers
        lines = [f"HTTP/1.1 {exchange.status} {_PHRASES.get(exchange.status, '')}".encode(), b"connection: close"]
        lines += [b"transfer-encoding: chunked"] * self._is_chunked
        framing = ("connection", "keep-alive", "transfer-encoding")
        lines += [name.encode() + b": " + value for name, value in exchange.headers if name not in framing]
        self._unread = io.BytesIO(b"\r\n".join([*lines, b"", b""]))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._unread.readinto(buffer):
            return count
        try:
            chunk = finish(self._exchange.chunk(self._socket.gettimeout())) or b""
        except Failure as failure:
            raise _error_for(failure) from None
        self._unread = io.BytesIO(b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._is_chunked else chunk)
        self._is_chunked &= bool(chunk)
        return self._unread.readinto(buffer)

    def close(self) -> None:
        self._exchange.close()
        super().close()


def adapt_http_client(client: Any) -> None:
    def connect(self: Any) -> None:
        scheme = "https" if isinstance(self, client.HTTPSConnection) else "http"
        self.sock = _Socket(self, scheme, lambda: options.check_tls(self._context), _error_for)

    client.HTTPConnection.connect = client.HTTPSConnection.connect = connect


def adapt_urllib(request: Any) -> None:
    """urllib wraps the errors of connecting, which it expects before it asks for the reply."""
    stock = request.AbstractHTTPHandler.do_open

    def do_open(*arguments: Any, **settings: Any) -> Any:
        try:
            return stock(*arguments, **settings)
        except Failure as failure:
            if cause_of(failure) in _CONNECT_CAUSES:
                raise request.URLError(failure) from failure
            raise

    request.AbstractHTTPHandler.do_open = do_open


def adapt_urllib3(module: Any) -> None:
    def connect(self: Any) -> None:
        def error_for(failure: Failure) -> BaseException:
            """urllib3 retries even a POST after these two, so they are only for a request that was never sent."""
            if (cause := cause_of(failure)) in _CONNECT_CAUSES:
                kind = module.ConnectTimeoutError if cause == "connect-timeout" else module.NewConnectionError
                error: BaseException = kind(self, failure.message)
                return error
            return _error_for(failure)

        scheme = "https" if isinstance(self, module.HTTPSConnection) else "http"
        self.sock = _Socket(self, scheme, lambda: _check_urllib3(self), error_for)
        self.is_verified = scheme == "https"

    module.HTTPConnection.connect = module.HTTPSConnection.connect = connect


def _check_urllib3(connection: Any) -> None:
    options.check_tls(connection.cert_reqs not in (0, "NONE", "CERT_NONE"), connection.cert_file)
    for authorities in (connection.ssl_context, connection.ca_certs, connection.ca_cert_dir):
        options.check_tls(authorities)
    options.check_tls(connection.ca_cert_data and "ca_cert_data")
    options.check_version(getattr(connection, "ssl_minimum_version", None))
    names = ("assert_fingerprint", "assert_hostname", "server_hostname")
    options.check_route(**{name: getattr(connection, name) for name in names})


def adapt_urllib3_wait(wait: Any) -> None:
    """No reply comes before the whole request has been written, and nothing comes after the reply."""
    wait.wait_for_read = lambda sock, timeout=None: False


def adapt_requests(adapters: Any) -> None:
    """The stock method would complain only that a certificate's file is missing."""

    def cert_verify(self: Any, conn: Any, url: str, verify: Any, cert: Any) -> None:
        if url.lower().startswith("https"):
            try:
                options.check_tls(verify, cert)
            except Failure as refusal:
                raise carried(refusal) from None

    adapters.HTTPAdapter.cert_verify = cert_verify
