"""The SDK's native module. `py-runtime` has its source, which says what each call does."""

from typing import Any, Literal

class Failure:
    code: str
    message: str
    retryable: bool
    extra: str | None

class Event:
    id: str
    event_type: str
    payload: str
    accepted_at: int

class Attempt:
    operation: int
    number: int
    idempotency_key: str
    extra: str | None

def step(name: str, options: str | None, /) -> int | Failure: ...
def next() -> tuple[int, str | list[Event] | Failure] | list[Attempt] | Failure: ...
def complete(operation: int, json: str, /) -> None: ...

class Request:
    def __init__(
        self, method: str, is_https: bool, authority: str, target: str, headers: list[tuple[str, bytes]], body: bytes, /
    ) -> None: ...
    def head(self) -> tuple[int, list[tuple[str, bytes]]] | Literal[False] | None: ...
    def read(self) -> bytes | Literal[False] | None: ...
    def close(self) -> None: ...

def poll(requests: list[Request], nanos: int | None, /) -> list[int]: ...
def make_immortal(objects: list[Any], /) -> list[Any]: ...
def fill_holes() -> None: ...
