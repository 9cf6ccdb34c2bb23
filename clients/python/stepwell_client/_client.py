import math
import time
from collections.abc import Iterator
from typing import Any, Self, Unpack
from urllib.parse import quote
from uuid import uuid4

from httpx_sse import EventSource

from ._connection import Connection, Patience, StepwellError
from ._types import NewRun, Receipt, Run, StartOptions

CLOSING = {"run.completed", "run.failed", "run.cancelled"}
LONGEST_WAIT = 20.0


class Client:
    """Each call but `resume` is repeated for up to `retry_ms` while the host is away, and takes effect once.

    Calls block. Threads may share a client.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:7230",
        *,
        token: str | None = None,
        namespace: str | None = None,
        retry_ms: int = 30_000,
    ) -> None:
        self._connection, self._patience = Connection(url, token, namespace), retry_ms / 1000

    def start(self, handler: str, input: Any = None, *, id: str | None = None, **options: Unpack[StartOptions]) -> Run:
        """Gives the run once it is on disk. Starting the same id again gives the first run."""
        new = {**options, "handler": handler, "input": input, "id": str(uuid4()) if id is None else id}
        run: Run = self._call("runs", new)
        return run

    def get(self, id: str) -> Run:
        run: Run = self._call(path_of(id))
        return run

    def wait(self, id: str, *, timeout_ms: int | None = None) -> Run:
        """Gives the run once it has ended or is blocked, or raises `TimeoutError`."""
        deadline = math.inf if timeout_ms is None else time.monotonic() + timeout_ms / 1000
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), LONGEST_WAIT)
            run: Run = self._call(f"{path_of(id)}?wait={math.ceil(seconds * 1000)}ms")
            if run["ended_at"] or run["status"] == "blocked":
                return run
            if time.monotonic() >= deadline:
                raise TimeoutError(f"the run {id!r} is still {run['status']}")

    def send(
        self,
        id: str,
        type: str,
        payload: Any = None,
        *,
        idempotency_key: str | None = None,
        wait: int | None = None,
        start: NewRun | None = None,
    ) -> Receipt:
        """`wait` names the one wait that the event may answer. `start` creates the run if there is none."""
        key = str(uuid4()) if idempotency_key is None else idempotency_key
        event = {"type": type, "payload": payload, "idempotency_key": key, "wait": wait, "start": start}
        receipt: Receipt = self._call(f"{path_of(id)}/events", event)
        # Only an earlier try of this call can have used a key that was made up here.
        receipt["accepted"] |= idempotency_key is None
        return receipt

    def watch(self, id: str, *, after: int = 0) -> Iterator[dict[str, Any]]:
        """Each entry past `after`, once and in order, until the run ends. Chunks come between, as the kind `chunk`."""
        patience = Patience(self._patience)
        while True:
            try:
                with self._connection.open(f"{path_of(id)}/journal?after={after}", accept="text/event-stream") as reply:
                    if reply.status_code == 204:
                        return
                    patience = Patience(self._patience)
                    for update in (event.json() for event in EventSource(reply).iter_sse() if event.data):
                        after = update.get("seq", after)
                        yield update
                        if update["kind"] in CLOSING:
                            return
                raise StepwellError("unreachable", "the host closed the stream; check that it is running")
            except StepwellError as error:
                patience.retry(error)

    def pause(self, id: str, *, reason: str | None = None) -> bool:
        """Gives false if the run was paused already, or has ended."""
        return bool(self._call(f"{path_of(id)}/pause", {"reason": reason})["recorded"])

    def resume(self, id: str, *, reason: str | None = None, budget: dict[str, float] | None = None) -> None:
        """It is tried once, since a repeat could undo a later pause."""
        self._connection.once(f"{path_of(id)}/resume", {"reason": reason, "budget": budget or {}})

    def cancel(self, id: str, *, reason: str | None = None, force: bool = False, grace_ms: int | None = None) -> bool:
        """Gives false if the run was cancelled already, or has ended."""
        verb = {"reason": reason, "force": force, "grace_ms": grace_ms}
        return bool(self._call(f"{path_of(id)}/cancel", verb)["recorded"])

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, path: str, body: object = None) -> Any:
        patience = Patience(self._patience)
        while True:
            try:
                return self._connection.once(path, body)
            except StepwellError as error:
                patience.retry(error)


def path_of(id: str) -> str:
    # Unescaped, an id of dots would be taken for a part of the path.
    return f"runs/{quote(id, safe='').replace('.', '%2E')}"
