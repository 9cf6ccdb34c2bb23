"""Requests to one host, and their retries."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

# 502 and 504 are a proxy's words for a host that is away.
PASSING = {None, 408, 429, 502, 503, 504}
FIRST_DELAY, LONGEST_DELAY = 0.1, 2.0
# A host is never silent for so long: a stream has a comment every 10 s, and a wait asks for 20 s.
SILENCE = 45.0


class StepwellError(Exception):
    """A call that was refused, or got no answer.

    `code` is one of the API's, or `unreachable` if no host gave the answer. `status` is the HTTP reply's.
    """

    def __init__(self, code: str, message: str, status: int | None = None) -> None:
        super().__init__(code, message, status)
        self.code, self.message, self.status = code, message, status

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Patience:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._delay, self._deadline = seconds, FIRST_DELAY, 0.0

    def retry(self, error: StepwellError) -> None:
        """Waits before the next try, or raises the error if there is to be none."""
        self._deadline = self._deadline or time.monotonic() + self._seconds
        if error.status not in PASSING or time.monotonic() >= self._deadline:
            raise error
        # A host that answers asks for a second.
        time.sleep((max(self._delay, 1) if error.status else self._delay) * random.uniform(1, 1.2))
        self._delay = min(self._delay * 2, LONGEST_DELAY)


class Connection:
    def __init__(self, url: str, token: str | None, namespace: str | None) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError(f"the url {url} must start with http:// or https://")
        named = {"authorization": token and f"Bearer {token}", "stepwell-namespace": namespace}
        headers = {name.encode(): value.encode() for name, value in named.items() if value}
        # Each wait and stream holds a connection, so a cap on them would hold up other calls.
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(base_url=f"{url.rstrip('/')}/v1/", headers=headers, timeout=SILENCE, limits=limits)

    @contextmanager
    def open(self, path: str, body: object = None, accept: str = "application/json") -> Iterator[httpx.Response]:
        """A successful reply. With a body it is a POST."""
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body, allow_nan=False))
        headers = {"accept": accept, "content-type": "application/json"}
        try:
            with self.http.stream(method, path, content=content, headers=headers) as reply:
                if not reply.is_success:
                    raise refusal(reply)
                yield reply
        except httpx.TransportError as error:
            message = f"the host at {self.http.base_url.netloc.decode()} did not answer; check that it is running"
            raise StepwellError("unreachable", message) from error

    def once(self, path: str, body: object = None) -> Any:
        with self.open(path, body) as reply:
            return json.loads(reply.read())


def refusal(reply: httpx.Response) -> StepwellError:
    if reply.headers.get("content-type") != "application/problem+json":
        message = f"{reply.url} answered {reply.status_code}, and not as a host does; check the URL and any proxy"
        return StepwellError("unreachable", message, reply.status_code)
    problem = json.loads(reply.read())
    return StepwellError(problem["code"], problem["detail"], reply.status_code)
