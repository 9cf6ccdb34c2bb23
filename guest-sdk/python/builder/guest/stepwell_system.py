"""Fills gaps in the standard library of CPython for WASI, and explains its errors for what a handler cannot have."""

import functools
import hashlib
import hmac
import os
import socket
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

# Debian gives this home to a user who has none. Packages look there for settings, and do without them.
_HOME = "/nonexistent"
_NO_SOCKETS = "a handler has no sockets; use a service's HTTP API, with stepwell.http, httpx or requests, or a worker"
_NO_THREADS = "a handler has no threads; use asyncio.gather, or turn off the library's own threads"
_NO_FILES = "a handler cannot write files; use io.BytesIO, or a library that works in memory"


def install() -> None:
    _explain(socket.socket, "__init__", _NO_SOCKETS)
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        _explain(socket, name, _NO_SOCKETS)
    _explain(tempfile, "_get_default_tempdir", _NO_FILES)
    _explain_threads()
    _give_a_home()
    # Elsewhere this list is never empty, and libraries take its first item for the name of the program.
    sys.argv[:] = [""]
    vars(hashlib)["pbkdf2_hmac"] = pbkdf2_hmac


def _explain(owner: Any, name: str, reason: str) -> None:
    """The error keeps its type and its number, which libraries look at."""
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return stock(*arguments, **options)
        except OSError as error:
            *number, text = error.args
            raise type(error)(*number, f"{text}: {reason}") from None

    setattr(owner, name, call)


def _explain_threads() -> None:
    stock = threading.Thread.start

    def start(self: threading.Thread) -> None:
        try:
            stock(self)
        except RuntimeError as error:
            # Libraries that send in the background, such as Sentry's, swallow this error and drop their data.
            print(f"warning: the thread {self.name} cannot start: {_NO_THREADS}", file=sys.stderr)
            raise RuntimeError(f"{error}: {_NO_THREADS}") from None

    setattr(threading.Thread, "start", start)  # noqa: B010


def _give_a_home() -> None:
    stock = Path.expanduser

    def expanduser(self: Path) -> Path:
        if self.parts[:1] == ("~",) and "HOME" not in os.environ:
            return type(self)(_HOME, *self.parts[1:])
        return stock(self)

    for name, method in {"expanduser": expanduser, "home": classmethod(lambda cls: cls("~").expanduser())}.items():
        setattr(Path, name, method)


def pbkdf2_hmac(hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None) -> bytes:
    """PBKDF2 as in RFC 8018. The standard library has it only from OpenSSL."""
    key = bytes(memoryview(password))
    size = hashlib.new(hash_name).digest_size
    length = size if dklen is None else dklen
    if iterations < 1 or length < 1:
        raise ValueError("the number of iterations and the key's length must be greater than 0")
    derived = b""
    while len(derived) < length:
        link, block = bytes(memoryview(salt)) + (len(derived) // size + 1).to_bytes(4), 0
        for _ in range(iterations):
            link = hmac.digest(key, link, hash_name)
            block ^= int.from_bytes(link)
        derived += block.to_bytes(size)
    return derived[:length]
