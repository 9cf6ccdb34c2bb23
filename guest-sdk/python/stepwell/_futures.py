"""Futures and tasks that handler code and bodies can share, without handler code noticing the bodies."""

import asyncio
import itertools
from collections.abc import Callable, Generator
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


class _GatheringFuture(_Future, vars(asyncio.tasks)["_GatheringFuture"]):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.made_by = current_owner.get()


def _own_copy(child: Any) -> Any:
    """Stands in for a future of another owner, so that cancelling a `gather` ends it at once and spares that future."""
    if not isinstance(child, _Shared) or child._owner() is current_owner.get() or child.done():
        return child
    copy = child.get_loop().create_future()

    def settle(_: object) -> None:
        if copy.done():
            return
        if child.cancelled():
            copy.cancel()
        elif (error := child.exception()) is not None:
            copy.set_exception(error)
        else:
            copy.set_result(child.result())

    child.add_done_callback(settle)
    copy.add_done_callback(lambda _: child.remove_done_callback(settle))
    return copy


def _only_for_handler_code(record: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """A second waiter turns a future's record of waiters into a set, which would hash the tasks of handler code."""

    def guarded(future: Any, waiter: Any, /) -> None:
        if (owner := current_owner.get()) is None or not owner.bodies.takes_turns:
            record(future, waiter)

    return guarded


def install() -> None:
    """Takes the last uses of addresses out of asyncio, and keeps an attempt away from the tasks of others."""
    stock_as_completed, stock_all_tasks, stock_gather = asyncio.as_completed, asyncio.all_tasks, asyncio.gather

    def as_completed(fs: Any, *, timeout: float | None = None) -> Any:
        return stock_as_completed([asyncio.ensure_future(one) for one in dict.fromkeys(fs)], timeout=timeout)

    def all_tasks(loop: asyncio.AbstractEventLoop | None = None) -> set[asyncio.Task[Any]]:
        if (caller := current_owner.get()) and caller.bodies.takes_turns:
            return {task for task in caller.all_tasks() if not task.done()}
        return stock_all_tasks(loop)

    def gather(*children: Any, return_exceptions: bool = False) -> Any:
        own = map(_own_copy, children) if _is_turn_of_a_body() else children
        return stock_gather(*own, return_exceptions=return_exceptions)

    vars(asyncio).update(as_completed=as_completed, all_tasks=all_tasks, gather=gather)
    vars(asyncio.tasks).update(gather=gather, _GatheringFuture=_GatheringFuture)
    for name in ("future_add_to_awaited_by", "future_discard_from_awaited_by"):
        vars(asyncio)[name] = vars(asyncio.futures)[name] = _only_for_handler_code(vars(asyncio.futures)[name])
