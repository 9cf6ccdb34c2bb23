"""Runs steps' bodies side by side. `_wave` and `_turns` have the two policies for when handler code runs."""

import asyncio
import heapq
import itertools
import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context, ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ._bindings import Err, native, operations, wire

if TYPE_CHECKING:
    from ._blocking import BlockedCall
    from ._exchange import Exchange
    from ._generators import Generators

_LONGEST_NANOS = 2**63 - 1
_NEVER_RUN: deque[asyncio.Handle] = deque(maxlen=0)


class Owner:
    """Owns the tasks, timers and requests of one attempt. In edition 1, all bodies of a wave share one."""

    attempt: native.Attempt
    callbacks_left: int
    """How many more of its callbacks may run, once it is stopped."""
    stop_reason: str | None = None
    has_succeeded = False
    """Whether it was stopped only after its body had returned."""
    generators: "Generators | None" = None

    def __init__(self, bodies: "Bodies") -> None:
        self.bodies = bodies
        self.main: asyncio.Task[None] | None = None
        """The task of the body itself, until that has ended."""
        self.tasks: dict[asyncio.Task[Any], None] = {}
        """The tasks that its code has started."""
        self.has_ended = self.has_timers = False
        self.is_stopped = False
        """Whether the attempt has ended without success, or what it left running has been dropped."""
        self.last_round = 0

    def all_tasks(self) -> list[asyncio.Task[Any]]:
        return [self.main, *self.tasks] if self.main else list(self.tasks)

    def forget_finished_tasks(self) -> None:
        self.tasks = {task: None for task in self.tasks if not task.done()}

    def has_running_task(self) -> bool:
        """Forgets finished tasks as it goes, so that asking after every callback stays cheap."""
        while self.tasks and next(reversed(self.tasks)).done():
            self.tasks.popitem()
        return bool(self.tasks or (self.main and not self.main.done()))


class CleanUpTimer(asyncio.TimerHandle):
    """A timer that an attempt sets after its stop. It fires, because other bodies may share it, as a rate limiter's."""

    __slots__ = ()


class Thread:
    """Each body counts as a thread, as does each call that it hands to an executor. See `_blocking`."""

    __slots__ = ("function", "number")

    def __init__(self, function: object, number: int = 0) -> None:
        self.function = function
        self.number = number
        """Counts the calls that were handed to an executor."""


class Body:
    __slots__ = ("call", "context", "function", "last_owner")

    def __init__(self, function: object, call: Callable[[native.Attempt], Awaitable[str]], context: Context) -> None:
        self.function, self.call = function, call
        self.context = context
        """The context variables of the code that began the step."""
        self.last_owner: Owner | None = None


current_owner: ContextVar[Owner | None] = ContextVar("owner", default=None)
"""Whose code is running. Without an owner, it is handler code."""

current_thread: ContextVar[Thread] = ContextVar("thread")


def owner_of(task_or_handle: Any) -> Owner | None:
    owner: Owner | None = task_or_handle.get_context().get(current_owner)
    return owner


def is_live(timer: asyncio.TimerHandle) -> bool:
    """A timer that is cancelled, or whose attempt is stopped, stays in the heap for a while."""
    if timer.cancelled():
        return False
    if (owner := owner_of(timer)) and owner.is_stopped:
        return isinstance(timer, CleanUpTimer) and owner.callbacks_left > 0
    return True


class Bodies(ABC):
    """The bodies' half of the event loop. It lasts from the start of an attempt until no attempt is open."""

    takes_turns: bool
    """Whether handler code runs while attempts are open."""
    first_free_thread = 0
    """Threads with a lower number wait for a blocking call."""
    _extra: str | None = None

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.running: Owner | None = None
        """Whose callback is running. Unlike `current_owner`, no change of context hides it."""
        self.open_bodies = 0
        self.ready: deque[asyncio.Handle] = deque()
        self.order = itertools.count(1 << 30)
        self.requests: dict[Exchange, Owner] = {}
        """The collector may close a request at any time, so iterate over a copy."""
        self.blocked: list[BlockedCall] = []
        """The blocking calls that are on the stack, from the bottom up."""
        self._loop = loop
        self._timers: list[asyncio.TimerHandle] = []
        self._awaited: dict[asyncio.Future[None], native.Request] = {}

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop

    @property
    def is_over(self) -> bool:
        return self.ready is _NEVER_RUN

    @cached_property
    def edition(self) -> int:
        """The version's edition, which only bodies learn."""
        # Each step of a sequence asks anew, so the usual text is not parsed.
        if self._extra == '{"edition":2}':
            return 2
        return int(json.loads(self._extra).get("edition", 1)) if self._extra else 1

    @abstractmethod
    def consult_host(self) -> None:
        """Comes between any two rounds of the loop."""

    @abstractmethod
    def run_handle(self, handle: asyncio.Handle) -> None: ...

    @abstractmethod
    def enter(self, owner: Owner) -> None:
        """Says whose code runs next."""

    @abstractmethod
    def wait_in_place(self, request: native.Request) -> bool:
        """Waits for the request if there is nothing else to do, which saves two rounds. Returns whether it is ready."""

    @abstractmethod
    def _break_deadlock(self) -> bool:
        """No body can run, and none has a timer or a request. Returns false if they should wait all the same."""

    def _wait(self, requests: list[native.Request], nanos: int | None) -> list[int]:
        return native.poll(requests, nanos)

    def adopt(self, task: asyncio.Task[Any], owner: Owner) -> None:
        owner.tasks[task] = None
        if len(owner.tasks) % 1024 == 0:
            owner.forget_finished_tasks()

    def add_timer(self, timer: asyncio.TimerHandle, owner: Owner) -> None:
        heapq.heappush(self._timers, timer)

    def watch(self, request: native.Request) -> asyncio.Future[None]:
        """The future is done when the request can go on, or at `unwatch`."""
        future: asyncio.Future[None] = asyncio.Future(loop=self._loop)
        self._awaited[future] = request
        return future

    def unwatch(self, future: asyncio.Future[None]) -> None:
        if self._awaited.pop(future, None) is not None and not future.done():
            future.set_result(None)

    def _has_nothing_else(self) -> bool:
        if self.ready or self._timers or self._awaited:
            return False
        task = asyncio.current_task()
        return task is not None and not task.cancelling()

    def _run_ready(self) -> None:
        """One round, so that a task which only ever yields does not starve timers and requests."""
        for _ in range(len(self.ready)):
            # A blocking call runs rounds of its own.
            if not self.ready:
                return
            self.run_handle(self.ready.popleft())

    def poll(self) -> None:
        while self._timers and not is_live(self._timers[0]):
            heapq.heappop(self._timers)
        futures = [future for future in self._awaited if not future.done()]
        if not futures and not self._timers and (self.ready or self._break_deadlock()):
            return
        delay = 0 if self.ready else self._timers[0].when() - self._loop.time() if self._timers else None
        nanos = None if delay is None else int(min(max(delay * 1e9, 0), _LONGEST_NANOS))
        found = self._wait([self._awaited[future] for future in futures], nanos)
        for index in found:
            if index < len(futures):
                futures[index].set_result(None)
        # The alarm counts, whatever the clock says.
        due = self._timers[0].when() if self._timers and len(futures) in found and nanos else self._loop.time()
        while self._timers and self._timers[0].when() <= due:
            self.ready.append(heapq.heappop(self._timers))

    def _wind_down(self) -> None:
        """Comes after every task has been cancelled. One that outlasts this many rounds is never run again."""
        rounds = 0
        while self.ready and rounds < 100:
            self._run_ready()
            rounds += 1
        self._awaited.clear()
        for request in self.requests.copy():
            request.close()
        self._timers.clear()
        self.ready = _NEVER_RUN


def complete(operation: int, outcome: str | wire.Failure) -> None:
    if isinstance(outcome, str):
        native.complete(operation, outcome)
    else:
        operations.complete(operation, Err(outcome))
