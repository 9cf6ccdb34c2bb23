"""Calls the user's functions, where they cannot hold up the dispatcher."""

import asyncio
import contextvars
import functools
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from .._connection import AsyncConnection, BlockingConnection
from .._types import Task as ClaimedTask
from . import outcomes
from .outcomes import Outcome
from .task import AsyncTask, Task


class Function:
    def __init__(self, name: str, call: Callable[..., Any]) -> None:
        if not callable(call):
            raise TypeError(f"the task {name!r} must be a function, not {call!r:.100}")
        self.call = call
        self.takes_task = _takes_task(name, call)
        self.is_async = _is_async(call)
        # A decorator may be plain where the function beneath it is async, and it is that function which uses the task.
        self.awaits_blobs = _is_async(inspect.unwrap(call))


class Execution:
    """One call of a function."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.signal = threading.Event()
        self.outcome: Future[Outcome] = Future()
        self.outcome.set_running_or_notify_cancel()
        self.coroutine: asyncio.Task[Outcome] | None = None
        self._loop = loop

    def abort(self) -> None:
        """Any thread may call this. A second cancel would cut the function's clean-up short, so there is only one."""
        if not self.signal.is_set():
            self.signal.set()
            call_soon(self._loop, self._cancel)

    def _cancel(self) -> None:
        if self.coroutine:
            self.coroutine.cancel()


class Functions:
    """Is made on the caller's event loop, where async functions then run, each in a copy of the caller's context."""

    def __init__(
        self, functions: Mapping[str, Function], blocking: BlockingConnection, awaiting: AsyncConnection
    ) -> None:
        self.names = list(functions)
        self._functions, self._blocking, self._awaiting = functions, blocking, awaiting
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._threads = _Threads()
        self._coroutines: set[asyncio.Task[Outcome]] = set()

    def start(self, claimed: ClaimedTask) -> Execution:
        function, execution = self._functions[claimed["task"]], Execution(self._loop)
        task: Task | AsyncTask
        if function.awaits_blobs:
            task = AsyncTask(claimed, execution.signal, self._awaiting)
        else:
            task = Task(claimed, execution.signal, self._blocking)
        call = functools.partial(function.call, claimed["input"], *([task] if function.takes_task else []))
        context = self._context.copy()
        try:
            if function.is_async:
                self._loop.call_soon_threadsafe(self._begin, call, task, execution, context=context)
            else:
                self._threads.submit(functools.partial(context.run, self._block, call, task, execution))
        except RuntimeError as error:
            # The system has refused a thread, or the caller's loop is closed.
            execution.outcome.set_result(outcomes.raised(error))
        return execution

    async def close(self, seconds: float) -> None:
        """Gives the functions that were cancelled that long to clean up."""
        self._threads.close()
        if self._coroutines:
            await asyncio.wait(self._coroutines, timeout=seconds)

    def _block(self, call: Callable[[], Any], task: Task | AsyncTask, execution: Execution) -> None:
        try:
            result = call()
            if inspect.isawaitable(result):
                self._loop.call_soon_threadsafe(self._begin, lambda: result, task, execution)
                return
            outcome = outcomes.returned(result)
        except BaseException as error:
            outcome = outcomes.raised(error)
        execution.outcome.set_result(outcome)

    def _begin(self, call: Callable[[], Awaitable[Any]], task: Task | AsyncTask, execution: Execution) -> None:
        def end(coroutine: asyncio.Task[Outcome]) -> None:
            self._coroutines.discard(coroutine)
            execution.outcome.set_result(outcomes.interrupted() if coroutine.cancelled() else coroutine.result())

        coroutine = execution.coroutine = self._loop.create_task(_await(call, task))
        self._coroutines.add(coroutine)
        coroutine.add_done_callback(end)
        if execution.signal.is_set():
            coroutine.cancel()


async def _await(call: Callable[[], Awaitable[Any]], task: Task | AsyncTask) -> Outcome:
    try:
        try:
            return outcomes.returned(await call())
        finally:
            if isinstance(task, AsyncTask):
                await task._close_readers()
    except BaseException as error:
        own = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and own and own.cancelling():
            raise
        return outcomes.raised(error)


class _Threads:
    """Unlike a `ThreadPoolExecutor`'s, these are daemons, so a function that never returns cannot keep the process."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, job: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="stepwell-task", daemon=True).start()
        self._jobs.put(job)

    def close(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            # The job holds its input.
            del job
            self._idle.release()
        self._jobs.put(None)


def call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    # A loop that is closed has nothing left to tell.
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback)


def _is_async(call: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(call) or inspect.iscoroutinefunction(type(call).__call__)


def _takes_task(name: str, call: Callable[..., Any]) -> bool:
    """A second parameter that has a default is the function's own, unless it is named `task`."""
    try:
        signature = inspect.signature(call)
    except ValueError:
        return False

    def takes(count: int) -> bool:
        with suppress(TypeError):
            return bool(signature.bind(*[None] * count))
        return False

    if not (takes(1) or takes(2)):
        raise TypeError(f"the function of the task {name!r} must take (input) or (input, task), not {signature}")
    return takes(2) and (not takes(1) or list(signature.parameters)[1:2] == ["task"])
