"""Answers asks in the background. Each type has a listener, which is a task of handler code."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from ._bindings import Err, Ok, native, operations
from ._bodies import current_owner
from ._errors import ask, from_handler, unfit_event
from ._failure import Failure
from ._futures import hide
from ._json import Unfit, decode, encode
from ._loop import Operation, loop
from ._values.annotations import parameter_types

# A failure with one of these codes blocks the run if the handler raises it, so it is no refusal.
_BUGS = ("bug", "invalid-option")

_listeners: dict[str, "_Listener"] = {}


class _Listener:
    def __init__(self, type: str, answer: Callable[..., Any]) -> None:
        self._type, self._answer = type, answer
        self._shapes = parameter_types(answer, most=1)
        self._is_closed = False
        self._wait = self._begin_wait()
        self.task = loop.create_task(self._listen(), name=f"answers to {type}")
        # Code that cancels or awaits all of its tasks does not mean this one.
        hide(self.task)

    def close(self) -> None:
        """Ends the listener, once it has given the answer that is under way, if there is one."""
        self._is_closed = True
        if self._wait.cancel() or self._wait.exception():
            self._forget()

    def _forget(self) -> None:
        if _listeners.get(self._type) is self:
            del _listeners[self._type]

    def _begin_wait(self) -> Operation:
        return loop.begin(operations.wait_for_event, self._type, self._type, None, '{"answers":true}')

    async def _listen(self) -> None:
        try:
            while event := await self._next_event():
                await self._respond(event)
                if self._is_closed:
                    break
                self._wait = self._begin_wait()
        except BaseException as error:
            loop.crash(error)
        self._forget()

    async def _next_event(self) -> native.Event | None:
        try:
            event: native.Event = (await self._wait)[0]
        except (asyncio.CancelledError, Failure):
            if self._is_closed:
                return None
            raise
        return event

    async def _respond(self, event: native.Event) -> None:
        """Nothing is awaited between the answer's return and the call to the host, so no other code can end the run."""
        try:
            reply = self._answer(*self._arguments(event))
            if inspect.isawaitable(reply):
                reply = await reply
            outcome: Any = Ok(encode("the reply", reply))
        except Exception as error:
            failure = from_handler(error)
            if failure.code in _BUGS:
                raise
            outcome = Err(failure)
        ask(operations.answer, event.id, outcome, None)

    def _arguments(self, event: native.Event) -> list[Any]:
        try:
            return [decode(event.payload, shape) for shape in self._shapes]
        except Unfit as unfit:
            raise Failure("invalid-payload", unfit_event(event, unfit)) from None


def add(type: str, answer: Callable[..., Any]) -> None:
    if not callable(answer):
        raise TypeError(f"the answer to asks of the type {type!r} must be a function")
    if type in _listeners:
        message = f"asks of the type {type!r} have an answer already; call `on_ask` once for each type"
        raise Failure("invalid-option", message)
    _listeners[type] = _Listener(type, answer)
    loop.on_cancel = _close_all


async def finish() -> None:
    if current_owner.get():
        raise Failure("in-body", "a step's body cannot call `finish_asks`; call it in handler code")
    listeners = list(_listeners.values())
    if any(listener.task is asyncio.current_task() for listener in listeners):
        message = "an answer cannot call `finish_asks`, which would wait for that answer; call it in the handler"
        raise Failure("invalid-option", message)
    if _close_all():
        # Unlike `gather`, this spares the answers if the caller is cancelled, as the loser of a race is.
        await asyncio.wait([listener.task for listener in listeners])


def _close_all() -> bool:
    """Returns whether there were any listeners."""
    listeners = list(_listeners.values())
    for listener in listeners:
        listener.close()
    return bool(listeners)
