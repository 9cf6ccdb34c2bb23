"""Lets a body make a blocking call while the other bodies go on, and from edition 2 on handler code too.

A guest has one stack, so the blocked call runs the others on top of its own frames, and returns only when those have
unwound. To the code this looks like threads that switch at blocking calls. As in asyncio, the other tasks of the
blocked thread do not run.
"""

import asyncio
import functools
import inspect
import itertools
import sys
import threading
import weakref
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any, TypeVar

from ._bodies import Bodies, Thread, current_thread, owner_of

T = TypeVar("T")

# Blocked calls may use this many of the stack's 1,000 frames. The body on top of them needs the rest.
_SHARED_FRAMES = 250
# From edition 2 on, code that has never blocked may still run on top of this many.
_MOST_FRAMES = 400

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_blocking_code: set[object] = set()
"""The code of each thread that has made a blocking call. Other threads of that code will probably make one too."""
_NO_THREAD = Thread(None)
_thread_numbers = itertools.count(1)


class BlockedCall:
    """A call that runs the loop until one of its futures is done."""

    def __init__(self, bodies: Bodies, first_own_thread: int, *futures: asyncio.Future[Any]) -> None:
        if bodies.running is None:
            raise asyncio.CancelledError
        self.owner = bodies.running
        self._task = asyncio.current_task()
        # `asyncio.to_thread` makes its call in a copy of the caller's context, so the task's own counts.
        self.thread = _thread_of(self._task) if self._task else current_thread.get(_NO_THREAD)
        self._bodies, self._first_own_thread, self._futures = bodies, first_own_thread, futures
        self._cancels = self._task.cancelling() if self._task else 0
        self._is_checked = self._is_crowded = False
        self._paused: list[asyncio.Handle] = []

    def wait(self, joined_thread: Thread | None = None) -> None:
        bodies, task, loop = self._bodies, self._task, self._futures[0].get_loop()
        first_free_thread = bodies.first_free_thread
        if bodies.takes_turns:
            _blocking_code.add(_code_of(self.thread))
        bodies.blocked.append(self)
        if task:
            asyncio.tasks._leave_task(loop, task)
        try:
            while not self._is_cancelled():
                if self._is_done():
                    return
                bodies.consult_host()
                if not (self._is_cancelled() or self._is_done()):
                    bodies.poll()
                    self._run_ready(joined_thread)
            reason = self.owner.stop_reason
            raise asyncio.CancelledError(reason) if reason else asyncio.CancelledError
        finally:
            if task:
                asyncio.tasks._enter_task(loop, task)
            bodies.blocked.pop()
            bodies.first_free_thread = first_free_thread
            bodies.ready.extendleft(reversed(self._paused))
            bodies.enter(self.owner)

    def _is_cancelled(self) -> bool:
        if self.owner.is_stopped or not self._bodies.open_bodies:
            return True
        return self._task is not None and self._task.cancelling() > self._cancels

    def _is_done(self) -> bool:
        return any(future.done() for future in self._futures)

    def _run_ready(self, joined_thread: Thread | None) -> None:
        bodies = self._bodies
        if bodies.ready and not self._is_checked:
            self._is_checked = True
            self._is_crowded = _is_deeper_than(_SHARED_FRAMES)
            is_full = _is_deeper_than(_MOST_FRAMES) if bodies.takes_turns else self._is_crowded
            if is_full or is_lock_held():
                bodies.first_free_thread = self._first_own_thread
        for _ in range(len(bodies.ready)):
            # Another body may block for long, so none is begun once this call can return.
            if not bodies.ready or self._is_done() or self.owner.is_stopped:
                break
            handle = bodies.ready.popleft()
            if (thread := _thread_of(handle)) is not joined_thread and self._must_wait(handle, thread):
                self._paused.append(handle)
            else:
                bodies.run_handle(handle)

    def _must_wait(self, handle: asyncio.Handle, thread: Thread) -> bool:
        bodies = self._bodies
        if thread.number < bodies.first_free_thread or any(call.thread is thread for call in bodies.blocked):
            return True
        if not bodies.takes_turns or _code_of(thread) not in _blocking_code:
            return False
        # A stopped attempt cannot block, and the threads that this call has started always get their turns.
        owner = owner_of(handle)
        if owner is None or owner.is_stopped or (owner is self.owner and thread.number >= self._first_own_thread):
            return False
        # New attempts keep coming, so their calls could keep one that has its reply beneath them for ever.
        return self._is_crowded or any(call._is_overdue() for call in bodies.blocked)

    def _is_overdue(self) -> bool:
        """Whether this call could return, and an attempt waits for that."""
        return not self.owner.is_stopped and (self._is_done() or self._is_cancelled())


def new_thread(function: object) -> Context:
    context = copy_context()
    context.run(current_thread.set, Thread(function, next(_thread_numbers)))
    return context


def block(bodies: Bodies, future: asyncio.Future[Any], timeout: float | None) -> bool:
    """Returns whether the future was done in time."""
    first_own_thread = next(_thread_numbers)
    if timeout is None:
        BlockedCall(bodies, first_own_thread, future).wait()
        return True
    loop = future.get_loop()
    expired = loop.create_future()
    timer = loop.call_later(timeout, expired.set_result, None, context=new_thread(block))
    try:
        BlockedCall(bodies, first_own_thread, future, expired).wait()
    finally:
        timer.cancel()
    return future.done()


def run_until_complete(bodies: Bodies, awaitable: Awaitable[T]) -> T:
    """As in asyncio, this runs the caller's other tasks too."""
    task = asyncio.ensure_future(awaitable)
    BlockedCall(bodies, next(_thread_numbers), task).wait(joined_thread=current_thread.get(_NO_THREAD))
    return task.result()


def is_lock_held() -> bool:
    return any(lock.locked() for lock in _locks)


def _thread_of(task_or_handle: Any) -> Thread:
    thread: Thread = task_or_handle.get_context().get(current_thread, _NO_THREAD)
    return thread


def _code_of(thread: Thread) -> object:
    """Functions under one decorator share the code of its wrapper, so the code beneath that counts."""
    function: Any = thread.function
    # `unwrap` refuses a chain of wrappers that has no end.
    with suppress(ValueError):
        while isinstance(function := inspect.unwrap(function), functools.partial):
            function = function.func
    return getattr(function, "__code__", type(function))


def _is_deeper_than(frames: int) -> bool:
    try:
        sys._getframe(frames)
    except ValueError:
        return False
    return True


def watch_locks() -> None:
    """Code on top of the stack could never get a lock that a blocked call holds, so none runs while one is held."""
    stock_lock, stock_reentrant_lock = threading.Lock, threading.RLock

    def watched(lock: T) -> T:
        _locks.add(lock)
        return lock

    class LockType(type):
        def __call__(cls) -> Any:
            return watched(stock_lock())

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, stock_lock)

    # Annotations and `isinstance` need `Lock` to stay a class.
    vars(threading).update(
        Lock=LockType("Lock", (), {"__module__": "threading"}), RLock=lambda: watched(stock_reentrant_lock())
    )
