"""Edition 2's policy: handler code and bodies take turns, and each attempt starts and stops by itself."""

import asyncio
import heapq
import itertools
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any

from ._bindings import native, wire
from ._blocking import is_lock_held
from ._bodies import Bodies, Body, Owner, Thread, complete, current_owner, current_thread, is_live, owner_of
from ._errors import from_body
from ._failure import Failure
from ._futures import _Task, hide
from ._generators import unwatch_generators, watch_generators

if TYPE_CHECKING:
    from ._loop import Loop

Result = tuple[int, str | list[native.Event] | native.Failure]

# What `enter` takes for code that has outlived its attempt, and a mark for the handler's side.
_NOBODY, _HANDLER = 0, -1
# A run may be busy for hours, so what ended attempts leave behind has bounds. The host allows 256 open requests.
_LINGERING_REQUESTS = 128
_LINGERING_OWNERS = 512
# For each task and generator of a stopped attempt. A task that ignores its cancel would otherwise run for ever.
_CLEAN_UP_CALLBACKS = 100

_DEADLOCK = "the step's body waits for something that no timer, request or other operation can bring about"
_LEFT_OVER = "the step that started this task has ended"
_SHARED_TASK = "the step's body awaited a task that was cancelled when another attempt was stopped"
_end_sleep = vars(asyncio.futures)["_set_result_unless_cancelled"]


class Turns(Bodies):
    takes_turns = True
    _loop: "Loop"
    _most_timers = 1024
    _stops = 0
    """How many stops have cancelled tasks."""
    _failed: tuple[tuple[Owner, str], ...] = ()
    """Attempts that have returned, and whose step has failed all the same. The bodies' next turn stops them."""

    def __init__(self, loop: "Loop") -> None:
        super().__init__(loop)
        self._entered = _NOBODY
        self._round = 0
        self._held: Result | native.Bodies | None = None
        """A turn that came when it could not be taken. The host is not asked for another meanwhile."""
        self._open: dict[int, Owner] = {}
        self._lingering: dict[Owner, None] = {}
        """The attempts that have ended, and may still have tasks or timers."""

    def run(self, attempts: list[native.Attempt]) -> list[native.Attempt]:
        """Returns once no attempt is open, with any that the host started as it stopped the last."""
        watch_generators()
        for attempt in attempts:
            self._start(attempt)
        self._run_ready()
        while self._open:
            self.consult_host()
            if self._open:
                self.poll()
                self._run_ready()
        self._close()
        unwatch_generators()
        if isinstance(self._held, tuple):
            self._hand_over(self._held)
        elif self._loop.has_ended():
            native.leave()
        elif self._held:
            return self._held.start
        return []

    def is_open(self, key: str, number: int) -> bool:
        # The attempt that asks is nearly always the one that is meant.
        for owner in itertools.chain(filter(None, [self.running]), self._open.values()):
            if owner.attempt.idempotency_key == key and owner.attempt.number == number:
                return not owner.has_ended
        return False

    def note_failure(self, body: Body, failure: native.Failure) -> None:
        """The host records a success as a failure if it is late or too large."""
        if (last := body.last_owner) and last.bodies is self and not last.is_stopped:
            self._failed += ((last, f"{failure.code}: {failure.message}"),)

    def _start(self, attempt: native.Attempt) -> None:
        body = self._loop.body_of(attempt.operation)
        # The host records a success that came too late as a timeout, so the last attempt's tasks may still be running.
        if (last := body.last_owner) and last.bodies is self:
            self._stop(last, _LEFT_OVER)
        owner = body.last_owner = self._open[attempt.operation] = Owner(self)
        owner.attempt, self._extra = attempt, attempt.extra
        self.open_bodies += 1
        context = body.context.copy()
        context.run(current_owner.set, owner)
        context.run(current_thread.set, Thread(body.function))
        owner.main = _Task(self._attempt(owner, body), loop=self._loop, name="body", context=context)
        hide(owner.main)

    async def _attempt(self, owner: Owner, body: Body) -> None:
        outcome: str | wire.Failure
        stops = self._stops
        try:
            outcome = await body.call(owner.attempt)
        except BaseException as error:
            outcome = "" if owner.has_ended else self._failure_of(owner, error, self._stops > stops)
        owner.main = None
        if owner.has_ended:
            return
        complete(owner.attempt.operation, outcome)
        if isinstance(outcome, str):
            self._end(owner)
        else:
            self._stop(owner, "the step's attempt has failed")

    def _failure_of(self, owner: Owner, error: BaseException, is_after_a_stop: bool) -> wire.Failure:
        # Nobody has cancelled the body's own task, so the cancel is that of something which it awaited.
        if is_after_a_stop and isinstance(error, asyncio.CancelledError) and owner.main and not owner.main.cancelling():
            failure = Failure("interrupted", _SHARED_TASK, retryable=True)
            failure.__cause__ = error
            return from_body(failure, self.edition)
        return from_body(error, self.edition)

    def _end(self, owner: Owner) -> None:
        owner.has_ended = True
        del self._open[owner.attempt.operation]
        self.open_bodies -= 1
        if owner.main or owner.tasks or owner.has_timers:
            self._lingering[owner] = None

    def _stop(self, owner: Owner, reason: str) -> None:
        if owner.is_stopped:
            return
        owner.has_succeeded = owner.has_ended
        if not owner.has_ended:
            self._end(owner)
        owner.is_stopped, owner.stop_reason = True, reason
        generators = owner.generators.count() if owner.generators else 0
        owner.callbacks_left = _CLEAN_UP_CALLBACKS * (1 + len(owner.tasks) + generators)
        if any(not task.done() for task in owner.all_tasks()):
            self._stops += 1
            _cancel_tasks(owner, reason)
        elif owner.generators:
            owner.generators.close_next()
        for request, its_owner in self.requests.copy().items():
            if its_owner is owner:
                request.close()

    def _close(self) -> None:
        if self._lingering or self.ready or self.requests:
            self._move_to(_NOBODY)
            for owner in list(self._lingering):
                self._stop(owner, _LEFT_OVER)
        self._wind_down()
        while self._lingering:
            self._discard(next(iter(self._lingering)))
        self.running = None

    def _discard(self, owner: Owner) -> None:
        """The collector would run what is left of its tasks' clean-up at any time, even in the handler's turn."""
        self.enter(owner)
        owner.callbacks_left = 0
        if owner.generators:
            owner.generators.collect()
        for task in owner.all_tasks():
            if not task.done() and (coroutine := task.get_coro()):
                with suppress(BaseException):
                    _context_of(task).copy().run(coroutine.close)
        if owner.generators:
            owner.generators.close_now()
        owner.main, owner.tasks = None, {}
        del self._lingering[owner]

    def _limit_leftovers(self) -> None:
        if len(self.requests) > _LINGERING_REQUESTS:
            left = [request for request, owner in self.requests.copy().items() if owner.has_ended]
            for request in sorted(left, key=lambda request: request.is_awaited)[:-_LINGERING_REQUESTS]:
                request.close()
        if len(self._lingering) < 2 * _LINGERING_OWNERS:
            return
        with_timers = {owner_of(timer) for timer in self._timers if is_live(timer)}
        for owner in list(self._lingering):
            owner.forget_finished_tasks()
            if not (owner.main or owner.tasks or owner in with_timers):
                del self._lingering[owner]
        # A task that serves other bodies has run lately, however old it is.
        for owner in sorted(self._lingering, key=lambda owner: owner.last_round)[:-_LINGERING_OWNERS]:
            if owner.is_stopped:
                self._discard(owner)
            else:
                self._stop(owner, f"{_LEFT_OVER}, and too many steps have left tasks running")

    def consult_host(self) -> None:
        """Lets handler code run until it is the bodies' turn again, and then stops and starts attempts."""
        while isinstance(turn := self._held or self._next_turn(), tuple):
            # Handler code could never get a lock that a call beneath it holds.
            if self.blocked and is_lock_held():
                self._held = turn
                self.enter(self.blocked[-1].owner)
                return
            unwatch_generators()
            self._hand_over(turn)
            watch_generators()
            if self._loop.has_ended():
                self._move_to(_NOBODY)
                for owner in list(self._open.values()):
                    self._stop(owner, "abandoned: the handler has ended")
                return
        self._apply(turn)
        self._limit_leftovers()

    def _next_turn(self) -> Result | native.Bodies:
        turn = native.next_turn()
        if isinstance(turn, tuple):
            self._entered = _HANDLER
            return turn
        assert not isinstance(turn, list | native.Failure), "the host has a turn while an attempt is open"
        self._entered = _NOBODY
        self._round += 1
        return turn

    def _hand_over(self, result: Result) -> None:
        self._held = self.running = None
        if self._entered != _HANDLER:
            self._entered = _HANDLER
            native.leave()
        if self.blocked:
            Context().run(self._loop.deliver, result)
        else:
            self._loop.deliver(result)

    def _apply(self, turn: native.Bodies) -> None:
        self._held = None
        if self._failed:
            for failed, why in self._failed:
                self._stop(failed, why)
            self._failed = ()
        for operation, reason in turn.stop:
            if owner := self._open.get(operation):
                self._stop(owner, f"{reason.code}: {reason.message}")
        if self._open:
            for attempt in turn.start:
                self._start(attempt)
        else:
            self._held = turn

    def run_handle(self, handle: asyncio.Handle) -> None:
        owner = owner_of(handle)
        if owner is None or handle.cancelled():
            return
        if not self._open:
            self._stop(owner, _LEFT_OVER)
        if owner.is_stopped:
            if owner.callbacks_left <= 0:
                return
            if isinstance(handle, asyncio.TimerHandle) and not (self._open and is_live(handle)):
                return
            owner.callbacks_left -= 1
        self.enter(owner)
        handle._run()
        if owner.is_stopped and owner.generators and not owner.has_running_task():
            owner.generators.close_next()

    def enter(self, owner: Owner) -> None:
        self.running, owner.last_round = owner, self._round
        self._move_to(_NOBODY if owner.is_stopped or not self._open else owner.attempt.operation)

    def _move_to(self, operation: int) -> None:
        if operation != self._entered:
            self._entered = operation
            native.enter(operation)

    def adopt(self, task: asyncio.Task[Any], owner: Owner) -> None:
        super().adopt(task, owner)
        hide(task)
        if owner.has_ended:
            self._lingering[owner] = None

    def add_timer(self, timer: asyncio.TimerHandle, owner: Owner) -> None:
        # Clean-up that sleeps is cancelled again, so that it still releases its locks.
        if owner.is_stopped and getattr(timer, "_callback", None) is _end_sleep and timer._args:
            self._loop.call_soon(timer._args[0].cancel, owner.stop_reason, context=_context_of(timer))
            return
        owner.has_timers = True
        if owner.has_ended:
            self._lingering[owner] = None
        if len(self._timers) >= self._most_timers:
            self._timers = [timer for timer in self._timers if is_live(timer)]
            heapq.heapify(self._timers)
            self._most_timers = 2 * len(self._timers) + 1024
        heapq.heappush(self._timers, timer)

    def wait_in_place(self, request: native.Request) -> bool:
        owner = self.running
        is_ready = False
        while owner and not (is_ready or self._held or owner.is_stopped) and self._open and self._has_nothing_else():
            if isinstance(turn := self._next_turn(), tuple) or turn.stop or turn.start:
                self._held = turn
            else:
                is_ready = bool(self._wait([request], None))
            self.enter(owner)
        return is_ready

    def _wait(self, requests: list[native.Request], nanos: int | None) -> list[int]:
        # While a result is held, the host cannot be asked for its news, so that must not end the wait.
        if not self._held:
            self._entered = _NOBODY
            native.idle()
        return native.poll(requests, nanos)

    def _break_deadlock(self) -> bool:
        # Any operation but the open steps may wake handler code, which may wake a body.
        if self._loop.count_pending() > len(self._open) and not self._held:
            return False
        for owner in [*self._open.values(), *self._lingering]:
            _cancel_tasks(owner, _DEADLOCK)
        return bool(self.ready or self.blocked)


def _context_of(task_or_handle: Any) -> Context:
    context: Context = task_or_handle.get_context()
    return context


def _cancel_tasks(owner: Owner, reason: str) -> None:
    """A cancel spreads to what a task awaits, which must be able to tell that a body is the cause."""
    token = current_owner.set(owner)
    try:
        for task in owner.all_tasks():
            task.cancel(reason)
    finally:
        current_owner.reset(token)
