"""The host and the runs that a test sees. Each call returns once the host is idle."""

import base64
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from .._blob import Blob
from .._failure import Duration, Failure
from .._json import convert
from ._messages import NO_JSON, Request, Response, content, headers_of, to_base64
from ._session import Session
from ._stubs import Attempt, Stub, Task, as_text

__tracebackhide__ = True


@dataclass(frozen=True)
class Wait:
    operation: int
    kind: str
    """`event`, `sleep`, `retry`, `child`, `call`, `throttle`, `ask` or `reply`."""
    name: str
    type: str | None
    prompt: Any
    child: str | None
    """The id of the child that it awaits."""
    deadline: datetime | None


@dataclass(frozen=True)
class Replayed:
    output: Any
    """`None` unless the code has returned."""
    error: Failure | None
    """The failure with which the code has ended, if it has."""


class Run:
    """Values go in as they do to a child, and come out as plain JSON."""

    def __init__(self, session: Session, id: str) -> None:
        self._session, self.id = session, id

    def send(
        self, type: str, payload: Any = None, *, idempotency_key: str | None = None, wait: int | None = None
    ) -> None:
        """With `wait`, the event answers only the wait with that `operation`."""
        self._session.act(send=self._event(type, payload, idempotency_key) | {"wait": wait})

    def ask(
        self, type: str, payload: Any = None, *, idempotency_key: str | None = None, timeout: Duration | None = None
    ) -> Any:
        """Lets time pass until the reply comes, or at most for `timeout`. A refusal is a `Failure`."""
        limit = None if timeout is None else as_text(timeout)
        return self._session.act(ask=self._event(type, payload, idempotency_key) | {"timeout": limit})

    def cancel(self, *, reason: str | None = None, force: bool = False) -> None:
        self._session.act(cancel=[self.id, {"reason": reason, "force": force}])

    def resume(self, *, budget: Mapping[str, float] | None = None) -> None:
        self._session.act(resume=[self.id, {"budget": dict(budget or {})}])

    def output(self) -> Any:
        """Lets time pass until the run ends. It raises a `Failure` if the run fails, is cancelled or is blocked."""
        return self._session.act(output=self.id)

    def status(self) -> str:
        return str(self._session.act(read=self.id)["status"])

    def waits(self) -> list[Wait]:
        return [convert(wait, Wait, "a wait") for wait in self._session.act(read=self.id)["waiting_on"]]

    def state(self) -> dict[str, Any]:
        return dict(self._session.act(state=self.id))

    def usage(self) -> dict[str, float]:
        return dict(self._session.act(read=self.id)["usage"])

    def messages(self) -> list[dict[str, Any]]:
        """What the run has published, each with its `topic` and its `payload`."""
        return list(self._session.act(messages=self.id))

    def chunks(self) -> list[Any]:
        """What the latest attempt of each step has emitted."""
        return list(self._session.act(chunks=self.id))

    def _event(self, type: str, payload: Any, idempotency_key: str | None) -> dict[str, Any]:
        return {"run": self.id, "event_type": type, "payload": payload, "idempotency_key": idempotency_key}


class Host:
    """A stub's `after` is the virtual time that passes before its answer arrives."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def requests(self) -> Sequence[Request]:
        """The requests that steps have made, oldest first."""
        return self._session.stubs.requests

    def stub_step(self, name: str, stub: Callable[[Attempt], Any], *, after: Duration = 0) -> None:
        """Calls `stub` in place of the body of each step so named. A `Failure` that it raises fails the attempt."""
        self._session.stubs.steps[name] = Stub(stub, after)

    def stub_task(self, name: str, stub: Callable[[Any, Task], Any], *, after: Duration = 0) -> None:
        """Calls `stub` with the task's input, in place of a worker. A `Failure` that it raises fails the attempt."""
        self._session.stubs.tasks[name] = Stub(stub, after)

    def stub_http(self, pattern: str, stub: Callable[[Request], Response], *, after: Duration = 0) -> None:
        """Answers the requests to a URL, which may follow a method and may end in `*`: `"POST https://shop.test/*"`.

        The latest stub that matches is used. A `ConnectionError` that it raises breaks the connection.
        """
        self._session.stubs.servers.insert(0, (pattern, Stub(stub, after)))

    def start(
        self,
        input: Any = None,
        *,
        id: str | None = None,
        handler: str | None = None,
        labels: Mapping[str, str] | None = None,
        budget: Mapping[str, float] | None = None,
    ) -> Run:
        """Starts a run. Runs with no `id` are named `test`, `test-2` and so on. `handler` names one of `handlers`."""
        new = {"input": input, "id": id, "handler": handler, "labels": dict(labels or {}), "budget": dict(budget or {})}
        return self.run(self._session.act(start=new))

    def run(self, id: str) -> Run:
        """Refers to a run that a handler has started, or will start."""
        return Run(self._session, id)

    def webhook(
        self,
        *,
        method: str = "POST",
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: str | bytes | None = None,
        json: Any = NO_JSON,
        handler: str | None = None,
    ) -> Response:
        """Sends a request to a webhook handler."""
        headers, data = content(headers, body, json)
        head = {"handler": handler, "method": method, "query": urlencode(query or {}), "headers": list(headers.items())}
        reply = self._session.act(webhook={**head, "body": to_base64(data)})
        return Response(reply["status"], headers=headers_of(reply["headers"]), body=base64.b64decode(reply["body"]))

    def skip(self, duration: Duration) -> None:
        """Lets that much time pass."""
        self._session.act(skip=as_text(duration))

    def put_blob(self, data: str | bytes, *, type: str | None = None) -> Blob:
        headers, body = content(None, data, NO_JSON)
        media_type = type or headers.get("content-type", "application/octet-stream")
        blob: Blob = self._session.act(put_blob=[to_base64(body), media_type])
        return blob

    def get_blob(self, blob: Blob) -> Response:
        body = base64.b64decode(self._session.act(get_blob=blob["$blob"]))
        return Response(headers={"content-type": blob["type"]}, body=body)

    def replay(self, file: str | os.PathLike[str]) -> Replayed:
        """Replays a file from `stepwell export` on the project's code, and fails unless the code fits its journal."""
        replayed = self._session.command({"replay": os.path.abspath(file)})
        error = replayed["error"]
        return Replayed(replayed["output"], error and Failure(error["code"], error["message"]))
