"""Makes, starts and stops a worker."""

import asyncio
import functools
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from .._connection import DEFAULT_URL, AsyncConnection, BlockingConnection, check_url
from .dispatcher import Dispatcher, Settings
from .functions import Function, Functions, call_soon
from .link import Link

# How long the async functions that a stop has cancelled may take to clean up.
_CLEAN_UP_SECONDS = 2.0

_Address = tuple[str, str | None, str | None]
"""The URL, the token and the namespace."""


def worker(
    *,
    tasks: Mapping[str, Callable[..., Any]],
    queue: str = "default",
    concurrency: int = 10,
    url: str | None = None,
    token: str | None = None,
    namespace: str | None = None,
    name: str | None = None,
    grace_ms: int = 20_000,
) -> "Worker":
    """Makes a worker for the tasks of these names in that queue.

    A function takes `(input)` or `(input, task)`, and returns JSON. A plain one runs in a thread and gets a `Task`.
    An async one runs on the worker's event loop and gets an `AsyncTask`.

    - `concurrency`: how many functions run at once.
    - `url`, `token`: by default `STEPWELL_URL` and `STEPWELL_TOKEN`.
    - `name`: what the host calls this worker. By default it is the machine's name and the process id.
    - `grace_ms`: how long a stop waits for running functions, before it aborts them and fails them as `interrupted`.
    """
    if not tasks:
        raise ValueError("a worker needs at least one function in `tasks`")
    if not isinstance(concurrency, int) or concurrency < 1:
        raise ValueError(f"a worker's concurrency is a whole number from 1, not {concurrency!r}")
    if not grace_ms >= 0:
        raise ValueError(f"a worker's grace_ms is a number from 0, not {grace_ms!r}")
    url = url or os.environ.get("STEPWELL_URL") or DEFAULT_URL
    check_url(url)
    return Worker(
        Settings(queue, name or f"{socket.gethostname()}:{os.getpid()}", concurrency, grace_ms),
        {task: Function(task, call) for task, call in tasks.items()},
        (url, os.environ.get("STEPWELL_TOKEN") if token is None else token, namespace),
    )


class Worker:
    """`worker` makes one. It runs once."""

    def __init__(self, settings: Settings, functions: Mapping[str, Function], address: _Address) -> None:
        self._settings, self._functions, self._address = settings, functions, address
        self._has_run = self._is_stopped = False
        self._dispatching: tuple[asyncio.AbstractEventLoop, Dispatcher] | None = None

    def run(self) -> None:
        """Performs tasks until `stop`, or in the main thread until SIGINT or SIGTERM. A second signal ends the grace.

        It waits out a host that is away, and raises a `StepwellError` if the host refuses the token or the queue.
        """
        if asyncio._get_running_loop():
            raise RuntimeError("`run` would block this thread's event loop; use `await worker.run_async()`")
        with self._stopping_on_signals(), asyncio.Runner() as runner:
            loop = runner.get_loop()
            running = loop.create_task(self.run_async())
            try:
                while not running.done():
                    # asyncio ends its loop when any task calls `sys.exit`, even one that a function has started.
                    with suppress(SystemExit):
                        loop.run_until_complete(asyncio.wait([running]))
            finally:
                self._stop(at_once=True)
            running.result()

    async def run_async(self) -> None:
        """Like `run`, but async functions share the caller's event loop, and signals are left to the caller.

        Cancelling it stops the worker as `stop` does, and a second cancel ends the grace period.
        """
        if self._has_run:
            raise RuntimeError("a worker runs once; make another with `worker`")
        self._has_run = True
        blocking, awaiting = BlockingConnection(*self._address), AsyncConnection(*self._address)
        functions = Functions(self._functions, blocking, awaiting)
        try:
            await self._until(asyncio.wrap_future(self._dispatch_in_a_thread(functions)))
        finally:
            await functions.close(_CLEAN_UP_SECONDS)
            blocking.http.close()
            await awaiting.http.aclose()

    def stop(self) -> None:
        """Makes `run` claim no more tasks, and return once the running ones have ended. Any thread may call it."""
        self._stop(at_once=False)

    def _stop(self, *, at_once: bool) -> None:
        # A signal handler calls this, so it takes no lock. `dispatch` reads the flag after it sets `_dispatching`.
        self._is_stopped = True
        if self._dispatching:
            loop, dispatcher = self._dispatching
            call_soon(loop, functools.partial(dispatcher.stop, at_once=at_once))

    async def _until(self, ended: asyncio.Future[None]) -> None:
        cancel = None
        while not ended.done():
            try:
                await asyncio.wait([ended])
            except asyncio.CancelledError as error:
                self._stop(at_once=cancel is not None)
                cancel = error
        ended.result()
        if cancel:
            raise cancel

    def _dispatch_in_a_thread(self, functions: Functions) -> Future[None]:
        ended: Future[None] = Future()

        async def dispatch() -> None:
            connection = AsyncConnection(*self._address)
            dispatcher = Dispatcher(self._settings, Link(connection), functions)
            self._dispatching = (asyncio.get_running_loop(), dispatcher)
            async with connection.http:
                if self._is_stopped:
                    dispatcher.stop()
                await dispatcher.run()

        def main() -> None:
            try:
                asyncio.run(dispatch())
                ended.set_result(None)
            except BaseException as error:
                ended.set_exception(error)

        threading.Thread(target=main, name="stepwell-dispatcher", daemon=True).start()
        return ended

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """A second signal ends the grace period, and puts the earlier handlers back for a third."""

        def restore() -> None:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

        def on_signal(number: int, _: object) -> None:
            # A process that a function has forked inherits this handler, and its parent must be able to end it.
            if os.getpid() != pid:
                restore()
                signal.raise_signal(number)
                return
            if is_second := self._is_stopped:
                restore()
            self._stop(at_once=is_second)

        pid = os.getpid()
        is_main = threading.current_thread() is threading.main_thread()
        earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
        for number in earlier:
            signal.signal(number, on_signal)
        try:
            yield
        finally:
            restore()
