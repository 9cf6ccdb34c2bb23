"""HTTP requests and responses as a test sees them."""

import base64
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .._json import encode

NO_JSON: Any = object()
"""Stands for a `json` that was not given, since `None` is JSON's `null`."""


class _Body:
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Request(_Body):
    """A request that a step has made."""

    run: str
    """The id of the run."""
    method: str
    url: str
    headers: Mapping[str, str]
    """The names are in lower case. Each secret has the value `test-NAME`."""
    body: bytes


class Response(_Body):
    """What a stub answers, or what a webhook handler has answered. The names of its `headers` are in lower case."""

    def __init__(
        self,
        status: int = 200,
        *,
        headers: Mapping[str, str] | None = None,
        body: str | bytes | None = None,
        json: Any = NO_JSON,
    ) -> None:
        self.status = status
        self.headers, self.body = content(headers, body, json)

    def __repr__(self) -> str:
        return f"Response({self.status}, headers={self.headers!r}, body={self.body!r})"


def content(headers: Mapping[str, str] | None, body: str | bytes | None, json: Any) -> tuple[dict[str, str], bytes]:
    """Returns the headers, with a type for text or JSON unless they have one, and the body's bytes."""
    given = headers_of((headers or {}).items())
    if json is not NO_JSON:
        if body is not None:
            raise TypeError("give only one of `body` and `json`")
        return {"content-type": "application/json", **given}, encode("the body", json).encode()
    if isinstance(body, str):
        return {"content-type": "text/plain; charset=utf-8", **given}, body.encode()
    return given, body or b""


def headers_of(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for given, value in pairs:
        name = given.lower()
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
