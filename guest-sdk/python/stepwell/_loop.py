"""The event loop. It runs handler code until that is idle, then asks the host whose turn it is."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context, copy_context
from typing import Any, TypeVarTuple

from ._bindings import native, operations
from ._blocking import new_thread, run_until_complete
from ._bodies import Body, CleanUpTimer, Owner, current_owner
from ._errors import ask, from_host, is_cancel
from ._failure import Failure, millis
from ._futures import _Future, _Numbered, _Task
from ._turns import Result, Turns
from ._wave import Wave

Arguments = TypeVarTuple("Arguments")


class Operation(_Numbered, asyncio.Future[Any]):
    """Cancelling it abandons the operation."""

    number: int
    body: Body | None

    def cancel(self, msg: Any = None) -> bool:
        if not self.done():
            loop.abandon(self.number)
        return super().cancel(msg)


class Loop(asyncio.AbstractEventLoop):
    """A callback's context says whose it is, so that it runs only in its owner's turn."""

    def __init__(self) -> None:
        self._ready: deque[asyncio.Handle] = deque()
        self._pending: dict[int, Operation] = {}
        self._sleeps: dict[int, Operation] = {}
        self._crash: BaseException | None = None
        self._main: asyncio.Task[str] | None = None
        self._turns: Turns | None = None
        self.on_cancel: Callable[[], bool] = bool
        """Tells the listeners for asks that the run was cancelled, and returns whether there are any."""
        self._was_told_of_cancel = False
        self._listeners_cancel: Failure | None = None

    def drive(self, code: Coroutine[Any, Any, str]) -> str:
        asyncio.events._set_running_loop(self)
        main = self._main = self.create_task(code)
        native.call_as_outermost(self._run_handler_code)
        while not (self._crash or main.done()):
            turn = native.next_turn()
            if isinstance(turn, tuple):
                self.deliver(turn)
            elif isinstance(turn, list):
                Wave(self).run([(attempt, self.body_of(attempt.operation)) for attempt in turn])
                if self._ready:
                    native.call_as_outermost(self._run_handler_code)
            elif isinstance(turn, native.Failure):
                # A handler that waits only for its answers has no operation to fail, so it ends with their cancel.
                raise self._listeners_cancel or Failure("bug", turn.message)
            else:
                attempts = turn.start
                while attempts:
                    self._turns = Turns(self)
                    attempts = self._turns.run(attempts)
                self._turns = None
        if self._crash:
            raise self._crash
        return str(main.result())

    def deliver(self, result: Result) -> None:
        """Gives handler code its turn. It may be on top of a blocked body, which must not get its exceptions."""
        try:
            number, outcome = result
            operation = self._pending.pop(number)
            if isinstance(outcome, native.Failure):
                if self._turns and operation.body:
                    self._turns.note_failure(operation.body, outcome)
                operation.set_exception(from_host(outcome))
                if is_cancel(outcome) and not self._was_told_of_cancel:
                    self._was_told_of_cancel = True
                    self._listeners_cancel = from_host(outcome) if self.on_cancel() else None
            elif not operation.done():
                operation.set_result(outcome)
            native.call_as_outermost(self._run_handler_code)
        except BaseException as error:
            self._crash = error

    def _run_handler_code(self) -> None:
        while self._ready:
            handle = self._ready.popleft()
            if not handle.cancelled():
                handle._run()

    def crash(self, error: BaseException) -> None:
        """Ends the handler with this error. Code that is ready does not run, since it might continue as new."""
        self._crash = self._crash or error
        self._ready.clear()

    def has_ended(self) -> bool:
        return self._crash is not None or (self._main is not None and self._main.done())

    def count_pending(self) -> int:
        return len(self._pending)

    def body_of(self, step: int) -> Body:
        body = self._pending[step].body
        assert body, "only a step has attempts"
        return body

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
        if current_owner.get() is None:
            del self._pending[number]
            operations.abandon(number)

    def call_soon(
        self, callback: Callable[[*Arguments], object], *args: *Arguments, context: Context | None = None
    ) -> asyncio.Handle:
        owner = current_owner.get() if context is None else context.get(current_owner)
        if owner is None and self._turns and self._turns.running and not _is_wake_up(args):
            owner = self._turns.running
            context = _context_for(owner, callback, context)
        handle = asyncio.Handle(callback, args, self, context)
        (owner.bodies.ready if owner else self._ready).append(handle)
        return handle

    def call_later(
        self, delay: float, callback: Callable[[*Arguments], object], *args: *Arguments, context: Context | None = None
    ) -> asyncio.TimerHandle:
        """In handler code a timer is a durable sleep."""
        context = copy_context() if context is None else context
        owner = context.get(current_owner)
        if owner is None and self._turns and (owner := self._turns.running):
            context = _context_for(owner, callback, context)
        kind = CleanUpTimer if owner and owner.is_stopped else asyncio.TimerHandle
        timer = kind(self.time() + delay, callback, args, self, context)
        if owner:
            owner.bodies.add_timer(timer, owner)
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
        future = _Future(loop=self)
        if owner := current_owner.get():
            future.made_by = owner
        return future

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        options.pop("eager_start", None)
        context = options.get("context")
        running = self._turns and self._turns.running
        if running and (current_owner.get() if context is None else context.get(current_owner)) is None:
            context = options["context"] = _context_for(running, coro, context)
        owner = context.get(current_owner) if context else current_owner.get()
        # A task without a name would advance the count by which asyncio names those of handler code.
        if owner and owner.bodies.takes_turns and options.get("name") is None:
            options["name"] = "body"
        task = _Task(coro, loop=self, **options)
        if owner:
            owner.bodies.adopt(task, owner)
        return task

    def run_in_executor(
        self, executor: Any, func: Callable[[*Arguments], Any], *args: *Arguments
    ) -> asyncio.Future[Any]:
        """There are no threads, so the call is made in place."""

        async def call() -> Any:
            return func(*args)

        return self.create_task(call(), context=new_thread(func) if current_owner.get() else None)

    def run_until_complete(self, future: Any) -> Any:
        """Libraries call this to offer a synchronous form of a coroutine."""
        if (owner := current_owner.get()) is None:
            raise RuntimeError("handler code cannot block on a coroutine; await it, or make the call in a step's body")
        return run_until_complete(owner.bodies, future)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        # The other reports come from the garbage collector, at moments that replay would not repeat.
        if "handle" in context and context["handle"].get_context().get(current_owner) is None:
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


def _context_for(owner: Owner, code: object, given: Context | None) -> Context:
    """Libraries detach a task or a callback from a body with an empty context. It must not pass for handler code."""
    context = new_thread(code) if given is None else given.copy().run(new_thread, code)
    context.run(current_owner.set, owner)
    return context


def _is_wake_up(args: tuple[Any, ...]) -> bool:
    """A future that a body has settled calls back its waiters, and those of handler code stay on the handler's side."""
    return len(args) == 1 and asyncio.isfuture(args[0]) and args[0].done()


loop = Loop()  # type: ignore[abstract]  # A guest has no sockets, pipes or signals.
