"""Futures and tasks that handler code and bodies can share, without handler code noticing the bodies."""

import asyncio
import itertools
from collections.abc import Generator
from typing import Any

from ._bodies import Owner, current_owner, owner_of

_handler_order = itertools.count()

hide = asyncio.tasks._unregister_task
"""Keeps a body's task out of what `asyncio.all_tasks` gives to handler code."""


def _is_turn_of_a_body() -> bool:
    owner = current_owner.get()
    return owner is not None and owner.bodies.takes_turns


class _Numbered:
    """Hashes by a count, not by address, since replay skips bodies and so moves the heap."""

    _number: int | None = None
    _number_for_bodies: int | None = None

    def _owner(self) -> Owner | None:
        return None

    def __hash__(self) -> int:
        if self._number is not None and self._number_for_bodies is None:
            return self._number
        caller, owner = current_owner.get(), self._owner()
        if owner and owner.bodies.takes_turns:
            self._number = next(owner.bodies.order)
        elif caller and caller.bodies.takes_turns:
            # A body is the first to hash this. Handler code must still get the number that it gets on replay.
            if self._number_for_bodies is None:
                self._number_for_bodies = next(caller.bodies.order)
            return self._number_for_bodies
        elif self._number is None:
            self._number = next(caller.bodies.order if caller else _handler_order)
        return self._number


class _Shared(_Numbered, asyncio.Future[Any]):
    """Stopping an attempt cancels what it awaits, unless that belongs to handler code or to another attempt."""

    def __await__(self) -> Generator[Any, None, Any]:
        caller = current_owner.get()
        if caller is None or not caller.bodies.takes_turns or caller is self._owner() or self.done():
            return super().__await__()
        return self._await_without_cancelling()

    def _await_without_cancelling(self) -> Generator[Any, None, Any]:
        """Unlike `asyncio.shield`, this records no waiter on the future, which would hash the tasks of handler code."""
        done = self.get_loop().create_future()

        def wake(_: object) -> None:
            if not done.done():
                done.set_result(None)

        self.add_done_callback(wake)
        try:
            yield from done
        finally:
            self.remove_done_callback(wake)
        return self.result()

    def cancel(self, msg: Any = None) -> bool:
        return not (_is_turn_of_a_body() and self._owner() is None) and super().cancel(msg)


class _Future(_Shared):
    made_by: Owner | None = None

    def _owner(self) -> Owner | None:
        return self.made_by


class _Task(_Shared, asyncio.Task[Any]):
    def _owner(self) -> Owner | None:
        return owner_of(self)


def install() -> None:
    """Takes the last uses of addresses out of asyncio, and shows an attempt only its own tasks."""
    stock_as_completed, stock_all_tasks = asyncio.as_completed, asyncio.all_tasks

    def as_completed(fs: Any, *, timeout: float | None = None) -> Any:
        return stock_as_completed([asyncio.ensure_future(one) for one in dict.fromkeys(fs)], timeout=timeout)

    def all_tasks(loop: asyncio.AbstractEventLoop | None = None) -> set[asyncio.Task[Any]]:
        if (caller := current_owner.get()) and caller.bodies.takes_turns:
            return {task for task in caller.all_tasks() if not task.done()}
        return stock_all_tasks(loop)

    vars(asyncio).update(as_completed=as_completed, all_tasks=all_tasks)
    gathering = vars(asyncio.tasks)["_GatheringFuture"]
    gathering.__hash__, gathering._owner = _Numbered.__hash__, _Numbered._owner
