"""The calls about runs, which both clients share."""

import math
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any, Unpack
from uuid import uuid4

from ._connection import Connection, Patience, StepwellError, segment
from ._filter import RunFilter, query_of, text_of
from ._follow import LinkUpdate, follow
from ._types import ExpectedRun, Link, NewRun, Receipt, Run, RunCounts, StartOptions

CLOSING = {"run.completed", "run.failed", "run.cancelled"}
LONGEST_WAIT = 20.0


class Calls:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def start(
        self, handler: str, input: Any = None, *, id: str | None = None, **options: Unpack[StartOptions]
    ) -> Run:
        """Gives the run once it is on disk. Starting the same id again gives the first run."""
        new = {
            **with_time_as_text(options),
            "handler": handler,
            "input": input,
            "id": str(uuid4()) if id is None else id,
        }
        run: Run = await self._connection.call("runs", new)
        return run

    async def get(self, id: str) -> Run:
        run: Run = await self._connection.call(path_of(id))
        return run

    async def runs(self, **filter: Unpack[RunFilter]) -> AsyncGenerator[Run, None]:
        """The runs that pass the filter, newest first. It fetches a page at a time, so stop when you have enough."""
        path, cursor = f"runs?{query_of(filter)}", ""
        while True:
            page = await self._connection.call(path + cursor)
            for run in page["items"]:
                yield run
            if page["next"] is None:
                return
            cursor = f"&cursor={segment(page['next'])}"

    async def count_runs(self, **filter: Unpack[RunFilter]) -> RunCounts:
        """Counts the runs that pass the filter, by status and by error code."""
        counts: RunCounts = await self._connection.call(f"run-counts?{query_of(filter)}")
        return counts

    async def wait(self, id: str, *, timeout_ms: int | None = None) -> Run:
        """Gives the run once it has ended or is blocked, or raises `TimeoutError`."""
        run: Run = await self._poll(
            path_of(id),
            None,
            timeout_ms,
            is_final=lambda run: run["ended_at"] or run["status"] == "blocked",
            describe=lambda run: f"the run {id!r} " + (f"is still {run['status']}" if run else "could not be read"),
        )
        return run

    async def send(
        self,
        id: str,
        type: str,
        payload: Any = None,
        *,
        idempotency_key: str | None = None,
        wait: int | None = None,
        start: NewRun | None = None,
        expect: ExpectedRun | None = None,
    ) -> Receipt:
        """`wait` names the one wait that the event may answer. `start` creates the run if there is none."""
        key = str(uuid4()) if idempotency_key is None else idempotency_key
        new = None if start is None else with_time_as_text(start)
        event = {"type": type, "payload": payload, "idempotency_key": key, "wait": wait, "start": new}
        receipt: Receipt = await self._connection.call(f"{path_of(id)}/events", expecting(event, expect))
        # Only an earlier try of this call can have used a key that was made up here.
        receipt["accepted"] |= idempotency_key is None
        return receipt

    async def ask(
        self,
        id: str,
        type: str,
        payload: Any = None,
        *,
        idempotency_key: str | None = None,
        start: NewRun | None = None,
        timeout_ms: int | None = None,
    ) -> Any:
        """Sends an event, and gives the handler's reply. A refusal is a `StepwellError` with the handler's code.

        A `TimeoutError` does not withdraw the ask. Ask again with the same key to wait on.
        """
        key = str(uuid4()) if idempotency_key is None else idempotency_key
        new = None if start is None else with_time_as_text(start)
        ask = {"type": type, "payload": payload, "idempotency_key": key, "start": new}
        answer = await self._poll(
            f"{path_of(id)}/ask",
            ask,
            timeout_ms,
            is_final=lambda answer: "reply" in answer,
            describe=lambda _: f"the run {id!r} has not answered the ask with the key {key!r}",
        )
        return answer["reply"]

    async def _poll(
        self,
        path: str,
        body: object,
        timeout_ms: int | None,
        *,
        is_final: Callable[[Any], bool],
        describe: Callable[[Any], str],
    ) -> Any:
        """Repeats a request that waits. `describe` makes a timeout's message of the latest reply, or of `None`."""
        deadline = deadline_after(timeout_ms)
        patience = Patience(self._connection)
        while True:
            reply = failure = None
            try:
                reply = await self._connection.once(f"{path}?wait={wait_until(deadline)}", body)
                if is_final(reply):
                    return reply
                patience = Patience(self._connection)
            except StepwellError as error:
                failure = error
                await patience.retry(error)
            if time.monotonic() >= deadline:
                raise TimeoutError(describe(reply)) from failure
            if failure is None:
                await self._connection.breathe()

    async def state(self, id: str) -> dict[str, Any]:
        """Gives the keys that the run's handler has set, also after the run has ended."""
        state: dict[str, Any] = await self._connection.call(f"{path_of(id)}/state")
        return state

    async def create_link(self, id: str, *, ttl_ms: int | None = None) -> Link:
        """Makes a URL at which a browser can read the run's chunks and status, with no token."""
        link: Link = await self._connection.call(f"{path_of(id)}/links", {"ttl_ms": ttl_ms})
        return link

    def follow(self, id: str, *, ttl_ms: int | None = None) -> AsyncGenerator[LinkUpdate, None]:
        """Each event of a link to the run, once and in order, up to its final status. It renews a link that expires."""
        return follow(self._connection, lambda: self.create_link(id, ttl_ms=ttl_ms))

    async def watch(self, id: str, *, after: int = 0) -> AsyncGenerator[dict[str, Any], None]:
        """Each entry past `after`, once and in order, until the run ends. Chunks come between, as the kind `chunk`."""
        connection = self._connection
        patience = Patience(connection)
        while True:
            try:
                reply = await connection.open(f"{path_of(id)}/journal?after={after}", {"accept": "text/event-stream"})
                async with connection.reading(reply):
                    if reply.status_code == 204:
                        return
                    patience = Patience(connection)
                    async for event in connection.events(reply):
                        if not event.data:
                            continue
                        update = event.json()
                        after = int(event.id or after)
                        yield update
                        if update["kind"] in CLOSING:
                            return
                raise StepwellError("unreachable", "the host closed the stream; check that it is running")
            except StepwellError as error:
                await patience.retry(error)

    async def pause(self, id: str, *, reason: str | None = None, expect: ExpectedRun | None = None) -> bool:
        """Gives false if the run was paused already, or has ended. With `expect["status"]`, it is tried once."""
        return await self._record(f"{path_of(id)}/pause", {"reason": reason}, expect)

    async def resume(
        self,
        id: str,
        *,
        reason: str | None = None,
        budget: dict[str, float] | None = None,
        expect: ExpectedRun | None = None,
    ) -> None:
        """It is tried once, since a repeat could undo a later pause."""
        verb = {"reason": reason, "budget": budget or {}}
        await self._connection.once(f"{path_of(id)}/resume", expecting(verb, expect))

    async def cancel(
        self,
        id: str,
        *,
        reason: str | None = None,
        force: bool = False,
        grace_ms: int | None = None,
        expect: ExpectedRun | None = None,
    ) -> bool:
        """Gives false if the run was cancelled already, or has ended. With `expect["status"]`, it is tried once."""
        verb = {"reason": reason, "force": force, "grace_ms": grace_ms}
        return await self._record(f"{path_of(id)}/cancel", verb, expect)

    async def retry(
        self,
        id: str,
        *,
        version: int | None = None,
        latest_version: bool = False,
        allow_repeat: bool = False,
        expect: ExpectedRun | None = None,
    ) -> Run:
        """Continues a failed run from the operation that failed it. Gives the new run, and a second call the same."""
        retry = {"version": version, "latest_version": latest_version, "allow_repeat": allow_repeat}
        run: Run = await self._connection.call(f"{path_of(id)}/retry", expecting(retry, expect))
        return run

    async def _record(self, path: str, verb: Mapping[str, Any], expect: ExpectedRun | None) -> bool:
        # The verb changes the status, so a repeat could get `changed` from its own first try.
        post = self._connection.once if expect and expect.get("status") else self._connection.call
        return bool((await post(path, expecting(verb, expect)))["recorded"])


def expecting(body: Mapping[str, Any], expect: ExpectedRun | None) -> Mapping[str, Any]:
    """A host of release 1 refuses the field, even as `null`."""
    return body if expect is None else {**body, "expect": expect}


def deadline_after(timeout_ms: int | None) -> float:
    return math.inf if timeout_ms is None else time.monotonic() + timeout_ms / 1000


def wait_until(deadline: float) -> str:
    """Returns the `wait` of the next request."""
    seconds = min(max(deadline - time.monotonic(), 0), LONGEST_WAIT)
    return f"{math.ceil(seconds * 1000)}ms"


def with_time_as_text(options: StartOptions) -> dict[str, Any]:
    start_at = options.get("start_at")
    return {**options} if start_at is None else {**options, "start_at": text_of(start_at)}


def path_of(id: str) -> str:
    return f"runs/{segment(id)}"
