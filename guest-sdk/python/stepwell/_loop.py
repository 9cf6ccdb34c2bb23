"""The event loop. It runs handler code until that is idle, then asks the host for one result or one wave."""

import asyncio
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context, copy_context
from typing import Any, TypeVarTuple

from ._bindings import native, operations
from ._blocking import new_thread, run_until_complete
from ._errors import ask, from_host
from ._failure import Failure, millis
from ._wave import Body, Wave, current_wave

Arguments = TypeVarTuple("Arguments")

_handler_order = itertools.count()


class _Numbered:
    """Hashes by a count, not by address, since replay skips bodies and so moves the heap."""

    _number: int

    def __hash__(self) -> int:
        if not hasattr(self, "_number"):
            wave = current_wave.get()
            self._number = next(wave.order if wave else _handler_order)
        return self._number


class _Future(_Numbered, asyncio.Future[Any]):
    pass


class _Task(_Numbered, asyncio.Task[Any]):
    pass


class Operation(_Numbered, asyncio.Future[Any]):
    """Cancelling it abandons the operation."""

    number: int
    body: Body | None

    def cancel(self, msg: Any = None) -> bool:
        if not self.done():
            loop.abandon(self.number)
        return super().cancel(msg)


class Loop(asyncio.AbstractEventLoop):
    """A callback's context says whose it is, so that handler code never runs during a wave."""

    def __init__(self) -> None:
        self._ready: deque[asyncio.Handle] = deque()
        self._pending: dict[int, Operation] = {}
        self._sleeps: dict[int, Operation] = {}
        self._crash: BaseException | None = None

    def drive(self, code: Coroutine[Any, Any, str]) -> str:
        asyncio.events._set_running_loop(self)
        main = self.create_task(code)
        while True:
            while self._ready:
                handle = self._ready.popleft()
                if not handle.cancelled():
                    handle._run()
            if self._crash:
                raise self._crash
            if main.done():
                return str(main.result())
            progress = native.next()
            if isinstance(progress, tuple):
                number, outcome = progress
                operation = self._pending.pop(number)
                if isinstance(outcome, native.Failure):
                    operation.set_exception(from_host(outcome))
                elif not operation.done():
                    operation.set_result(outcome)
            elif isinstance(progress, list):
                Wave(self).run([(attempt, self._pending[attempt.operation].body) for attempt in progress])
            else:
                raise Failure("bug", progress.message)

    def begin(self, call: Callable[..., int], *arguments: Any) -> Operation:
        return self._await(ask(call, *arguments), None)

    def begin_step(self, name: str, options: str | None, body: Body) -> Operation:
        number = native.step(name, options)
        if not isinstance(number, int):
            raise from_host(number)
        return self._await(number, body)

    def _await(self, number: int, body: Body | None) -> Operation:
        operation = self._pending[number] = Operation(loop=self)
        operation.number, operation.body = number, body
        return operation

    def abandon(self, number: int) -> None:
        if current_wave.get() is None:
            del self._pending[number]
            operations.abandon(number)

    def call_soon(
        self, callback: Callable[[*Arguments], object], *args: *Arguments, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        wave = current_wave.get() if context is None else context.get(current_wave)
        (wave.ready if wave else self._ready).append(handle)
        return handle

    def call_later(
        self, delay: float, callback: Callable[[*Arguments], object], *args: *Arguments, context: Context | None = None
    ) -> asyncio.TimerHandle:
        """In handler code a timer is a durable sleep."""
        context = copy_context() if context is None else context
        timer = asyncio.TimerHandle(self.time() + delay, callback, args, self, context)
        if wave := context.get(current_wave):
            wave.add_timer(timer)
            return timer

        def ring(sleep: asyncio.Future[Any]) -> None:
            del self._sleeps[id(timer)]
            if timer.cancelled():
                return
            if sleep.exception() is None:
                timer._run()
            else:
                self._fail_sleep(sleep.exception(), args)

        sleep = self._sleeps[id(timer)] = self.begin(operations.sleep, "timer", millis(delay), None)
        sleep.add_done_callback(ring)
        return timer

    def _fail_sleep(self, error: BaseException | None, args: tuple[Any, ...]) -> None:
        """`asyncio.sleep` hands its timer the future that it awaits. Other timers have nobody to tell."""
        if error and args and isinstance(args[0], asyncio.Future) and not args[0].done():
            args[0].set_exception(error)

    def call_at(
        self, when: float, callback: Callable[[*Arguments], object], *args: *Arguments, context: Context | None = None
    ) -> asyncio.TimerHandle:
        return self.call_later(when - self.time(), callback, *args, context=context)

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        if sleep := self._sleeps.get(id(timer)):
            sleep.cancel()

    def time(self) -> float:
        return time.monotonic()

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        options.pop("eager_start", None)
        task = _Task(coro, loop=self, **options)
        if wave := (options.get("context") or copy_context()).get(current_wave):
            wave.adopt(task)
        return task

    def run_in_executor(
        self, executor: Any, func: Callable[[*Arguments], Any], *args: *Arguments
    ) -> asyncio.Future[Any]:
        """There are no threads, so the call is made in place."""

        async def call() -> Any:
            return func(*args)

        wave = current_wave.get()
        return self.create_task(call(), context=new_thread(wave) if wave else None)

    def run_until_complete(self, future: Any) -> Any:
        """Libraries call this to offer a synchronous form of a coroutine."""
        if (wave := current_wave.get()) is None:
            raise RuntimeError("handler code cannot block on a coroutine; await it, or make the call in a step's body")
        return run_until_complete(wave, future)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        # The other reports come from the garbage collector, at moments that replay would not repeat.
        if "handle" in context and context["handle"].get_context().get(current_wave) is None:
            self._crash = self._crash or context["exception"]
        elif "handle" in context:
            logging.getLogger("asyncio").error(context["message"], exc_info=context["exception"])

    async def create_connection(self, *args: Any, **options: Any) -> Any:
        raise OSError("a handler has no sockets; make requests with stepwell.http, httpx or requests")

    getaddrinfo = create_connection
    call_soon_threadsafe = call_soon

    def get_task_factory(self) -> None:
        return None

    # asyncio calls this for each future and each callback, and `bool()` is the cheapest way to say no.
    get_debug = bool

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False


loop = Loop()  # type: ignore[abstract]  # A guest has no sockets, pipes or signals.


def install() -> None:
    """Takes the last uses of addresses out of asyncio."""
    stock = asyncio.as_completed

    def as_completed(fs: Any, *, timeout: float | None = None) -> Any:
        return stock([asyncio.ensure_future(one) for one in dict.fromkeys(fs)], timeout=timeout)

    setattr(asyncio, "as_completed", as_completed)  # noqa: B010
    vars(asyncio.tasks)["_GatheringFuture"].__hash__ = _Numbered.__hash__
