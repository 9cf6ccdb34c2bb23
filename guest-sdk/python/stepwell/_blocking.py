"""Lets a body make a blocking call while the other bodies of its wave go on.

A guest has one stack, so the blocked call runs the others on top of its own frames, and returns only when those have
unwound. To the code this looks like threads that switch at blocking calls. As in asyncio, the other tasks of the
blocked thread do not run.
"""

import asyncio
import sys
import threading
import weakref
from collections.abc import Awaitable
from contextvars import Context, copy_context
from typing import Any, TypeVar

from ._wave import Wave, current_thread

T = TypeVar("T")

# Blocked calls may use this many of the stack's 1,000 frames. The body on top of them needs the rest.
_SHARED_FRAMES = 250

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def new_thread(wave: Wave) -> Context:
    context = copy_context()
    context.run(current_thread.set, next(wave.threads))
    return context


def block(wave: Wave, future: asyncio.Future[Any], timeout: float | None) -> bool:
    """Returns whether the future was done in time."""
    first_own_thread = next(wave.threads)
    if timeout is None:
        _take_turns(wave, first_own_thread, future)
        return True
    loop = future.get_loop()
    expired = loop.create_future()
    timer = loop.call_later(timeout, expired.set_result, None, context=new_thread(wave))
    try:
        _take_turns(wave, first_own_thread, future, expired)
    finally:
        timer.cancel()
    return future.done()


def run_until_complete(wave: Wave, awaitable: Awaitable[T]) -> T:
    """As in asyncio, this runs the caller's other tasks too."""
    task = asyncio.ensure_future(awaitable)
    _take_turns(wave, next(wave.threads), task, joined_thread=current_thread.get())
    return task.result()


def _take_turns(
    wave: Wave, first_own_thread: int, *futures: asyncio.Future[Any], joined_thread: int | None = None
) -> None:
    """Runs the wave until one of the futures is done. Threads that this call has started always get their turns."""
    loop, task = futures[0].get_loop(), asyncio.current_task()
    cancels = task.cancelling() if task else 0
    first_free_thread = wave.first_free_thread
    paused: list[asyncio.Handle] = []
    is_checked = False
    # `asyncio.to_thread` makes its call in a copy of the caller's context, so the task's own counts.
    wave.blocked_threads.append(_thread_of(task) if task else current_thread.get())
    if task:
        asyncio.tasks._leave_task(loop, task)
    try:
        while wave.open_bodies and not (task and task.cancelling() > cancels):
            if any(future.done() for future in futures):
                return
            wave.complete_ended()
            wave.poll()
            if wave.ready and not is_checked:
                is_checked = True
                if _is_stack_deep() or any(lock.locked() for lock in _locks):
                    wave.first_free_thread = first_own_thread
            for _ in range(len(wave.ready)):
                # Another body may block for long, so none is begun once this call can return.
                if not wave.ready or any(future.done() for future in futures):
                    break
                handle = wave.ready.popleft()
                thread = _thread_of(handle)
                if thread != joined_thread and (thread < wave.first_free_thread or thread in wave.blocked_threads):
                    paused.append(handle)
                elif not handle.cancelled():
                    handle._run()
        raise asyncio.CancelledError
    finally:
        if task:
            asyncio.tasks._enter_task(loop, task)
        wave.blocked_threads.pop()
        wave.first_free_thread = first_free_thread
        wave.ready.extendleft(reversed(paused))


def _thread_of(task_or_handle: Any) -> int:
    thread: int = task_or_handle.get_context().get(current_thread, 0)
    return thread


def _is_stack_deep() -> bool:
    try:
        sys._getframe(_SHARED_FRAMES)
    except ValueError:
        return False
    return True


def watch_locks() -> None:
    """A body on top of the stack could never get a lock that a blocked one holds, so none runs while one is held."""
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
