"""Keeps a test's stubs, and puts what they return or raise into the driver's words."""

import asyncio
import base64
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._failure import Duration, Failure, millis
from ._messages import Request, Response, headers_of, to_base64

__tracebackhide__ = True


@dataclass(frozen=True)
class Attempt:
    run: str
    """The id of the run."""
    number: int
    """It counts from 1."""
    key: str
    """The idempotency key."""


@dataclass(frozen=True)
class Task:
    """These fields are also those of the `task` that a worker's function gets."""

    run: str
    """The id of the run."""
    attempt: int
    """It counts from 1."""
    key: str
    """The idempotency key."""


@dataclass(frozen=True)
class Stub:
    function: Callable[..., Any]
    after: Duration

    def call(self, *arguments: Any) -> Any:
        value = self.function(*arguments)
        return asyncio.run(value) if inspect.iscoroutine(value) else value


def as_text(time: Duration) -> str:
    return f"{millis(time)}ms"


class Stubs:
    def __init__(self) -> None:
        self.steps: dict[str, Stub] = {}
        self.tasks: dict[str, Stub] = {}
        self.servers: list[tuple[str, Stub]] = []
        """Each has its pattern. The latest comes first."""
        self.requests: list[Request] = []
        self._begun_steps: set[str] = set()

    def notes(self) -> list[str]:
        """A step with no stub runs its body, so nothing else shows that a stub's name is misspelt."""
        unused = [name for name in self.steps if name not in self._begun_steps]
        return [f"No step named {name!r} has begun, though it has a stub." for name in unused]

    def answer(self, question: Any) -> Any:
        ((kind, asked),) = question.items()
        if kind == "request":
            body = base64.b64decode(asked["body"])
            return self._reply(Request(asked["run"], asked["method"], asked["url"], headers_of(asked["headers"]), body))
        name, run, attempt, key = asked["name"], asked["run"], asked["attempt"], asked["key"]
        if kind == "step":
            self._begun_steps.add(name)
            return _outcome(self.steps[name], Attempt(run, attempt, key)) if name in self.steps else None
        if name not in self.tasks:
            raise AssertionError(
                f"the test has no stub for the task {name!r}; call host.stub_task({name!r}, ...) first"
            )
        return _outcome(self.tasks[name], asked["input"], Task(run, attempt, key))

    def _reply(self, request: Request) -> Any:
        self.requests.append(request)
        line = f"{request.method} {request.url}"
        stub = next((stub for pattern, stub in self.servers if _matches(pattern, request)), None)
        if stub is None:
            raise AssertionError(f"the test has no stub for {line}; call host.stub_http({line!r}, ...) first")
        try:
            response = stub.call(request)
        except ConnectionError:
            return {"response": None, "after": as_text(stub.after)}
        if not isinstance(response, Response):
            raise TypeError(f"the stub for {line} has returned no Response; return one such as Response(json=value)")
        sent = {"status": response.status, "headers": list(response.headers.items()), "body": to_base64(response.body)}
        return {"response": sent, "after": as_text(stub.after)}


def _matches(pattern: str, request: Request) -> bool:
    method, _, url = pattern.rpartition(" ")
    fits = request.url.startswith(url[:-1]) if url.endswith("*") else request.url == url
    return fits and method.strip().upper() in ("", request.method)


def _outcome(stub: Stub, *arguments: Any) -> Any:
    after = as_text(stub.after)
    try:
        return {"result": stub.call(*arguments), "after": after}
    except Failure as failure:
        error = {name: getattr(failure, name) for name in ("code", "message", "retryable", "details")}
        retry_after = None if failure.retry_after is None else as_text(failure.retry_after)
        return {"error": error, "retry_after": retry_after, "after": after}
