"""Runs a wave's bodies side by side, and leaves nothing of them behind."""

import asyncio
import heapq
import itertools
import json
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context, ContextVar
from functools import cached_property
from typing import Any, NamedTuple

from ._bindings import Err, native, operations, wire
from ._errors import from_body

current_wave: ContextVar["Wave | None"] = ContextVar("wave", default=None)
"""The wave whose code is running. Without one, it is handler code."""

current_thread: ContextVar[int] = ContextVar("thread", default=0)
"""Each body counts as a thread, as does each call that it hands to an executor. See `_blocking`."""

_LONGEST_NANOS = 2**63 - 1


class Body(NamedTuple):
    call: Callable[[native.Attempt], Awaitable[str]]
    context: Context
    """The context variables of the code that began the step."""


class Wave:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.ready: deque[asyncio.Handle] = deque()
        self.order = itertools.count(1 << 30)
        self.threads = itertools.count(1)
        self.clean_ups: dict[Callable[[], object], None] = {}
        """Each is called when the last body has ended."""
        self.open_bodies = 0
        """How many bodies have not returned or raised yet."""
        self.blocked_threads: list[int] = []
        self.first_free_thread = 0
        """Threads with a lower number wait for a blocking call."""
        self._extra: str | None = None
        self._loop = loop
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._timers: list[asyncio.TimerHandle] = []
        self._awaited: dict[asyncio.Future[None], native.Request] = {}
        self._ended: list[tuple[int, str | wire.Failure]] = []

    @cached_property
    def edition(self) -> int:
        """The version's edition, which only bodies learn."""
        return int(json.loads(self._extra).get("edition", 1)) if self._extra else 1

    def run(self, attempts: list[tuple[native.Attempt, Any]]) -> None:
        for attempt, body in attempts:
            self._extra = attempt.extra
            context = body.context.copy()
            context.run(current_wave.set, self)
            context.run(current_thread.set, next(self.threads))
            context.run(self._loop.create_task, self._attempt(attempt, body))
        self.open_bodies = len(attempts)
        self._run_ready()
        while self.open_bodies:
            self.complete_ended()
            self.poll()
            self._run_ready()
        # The host takes all that follows the last `complete` for handler code.
        self._close()
        self.complete_ended()

    def complete_ended(self) -> None:
        for operation, outcome in self._ended:
            if isinstance(outcome, str):
                native.complete(operation, outcome)
            else:
                operations.complete(operation, Err(outcome))
        self._ended.clear()

    async def _attempt(self, attempt: native.Attempt, body: Body) -> None:
        try:
            self._ended.append((attempt.operation, await body.call(attempt)))
        except BaseException as error:
            self._ended.append((attempt.operation, from_body(error, self.edition)))
        self.open_bodies -= 1

    def adopt(self, task: asyncio.Task[Any]) -> None:
        self._tasks[task] = None
        if len(self._tasks) % 1024 == 0:
            self._tasks = {task: None for task in self._tasks if not task.done()}

    def add_timer(self, timer: asyncio.TimerHandle) -> None:
        heapq.heappush(self._timers, timer)

    def has_nothing_else(self) -> bool:
        """Whether the task that is running may wait for the host in place, and so save two turns of the loop."""
        if self.ready or self._timers or self._awaited or self._ended:
            return False
        task = asyncio.current_task()
        return task is not None and not task.cancelling()

    def watch(self, request: native.Request) -> asyncio.Future[None]:
        """The future is done when the request can go on, or at `unwatch`."""
        future = self._loop.create_future()
        self._awaited[future] = request
        return future

    def unwatch(self, future: asyncio.Future[None]) -> None:
        if self._awaited.pop(future, None) is not None and not future.done():
            future.set_result(None)

    def _run_ready(self) -> None:
        """One turn, so that a task which only ever yields does not starve timers and requests."""
        for _ in range(len(self.ready)):
            # A blocking call takes turns of its own.
            if not self.ready:
                return
            handle = self.ready.popleft()
            if not handle.cancelled():
                handle._run()

    def poll(self) -> None:
        while self._timers and self._timers[0].cancelled():
            heapq.heappop(self._timers)
        futures = [future for future in self._awaited if not future.done()]
        if not futures and not self._timers:
            if not self.ready:
                self._break_deadlock()
            return
        delay = 0 if self.ready else self._timers[0].when() - self._loop.time() if self._timers else None
        nanos = None if delay is None else int(min(max(delay * 1e9, 0), _LONGEST_NANOS))
        found = native.poll([self._awaited[future] for future in futures], nanos)
        for index in found:
            if index < len(futures):
                futures[index].set_result(None)
        # The alarm counts, whatever the clock says.
        due = self._timers[0].when() if self._timers and len(futures) in found and nanos else self._loop.time()
        while self._timers and self._timers[0].when() <= due:
            self.ready.append(heapq.heappop(self._timers))

    def _break_deadlock(self) -> None:
        for task in list(self._tasks):
            task.cancel("a step's body waits for handler code, which never runs during a wave")

    def _close(self) -> None:
        for task in list(self._tasks):
            task.cancel()
        # A task that outlasts this many turns after its cancel is never run again.
        for _ in range(100):
            if not self.ready:
                break
            self._run_ready()
        self._awaited.clear()
        for clean_up in list(self.clean_ups):
            clean_up()
        self._tasks.clear()
        self._timers.clear()
        self.ready = deque(maxlen=0)
