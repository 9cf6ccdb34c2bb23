"""Closes the async generators of bodies in their owner's turn. The collector would close one in any turn."""

import asyncio
import sys
import weakref
from contextlib import suppress
from contextvars import Context, copy_context
from types import AsyncGeneratorType
from typing import Any, TypeAlias

from ._bodies import Owner, current_owner

Generator: TypeAlias = "AsyncGeneratorType[Any, Any]"


class Generators:
    """The async generators that one attempt has begun to iterate."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._begun: weakref.WeakKeyDictionary[Generator, _Origin] = weakref.WeakKeyDictionary()
        self._to_close: dict[Generator, Context] = {}
        """Each stays here until its `aclose` has begun, since a stop may cancel the task that was to close it."""

    def count(self) -> int:
        return len(self._begun) + len(self._to_close)

    def add(self, generator: Generator, origin: "_Origin") -> None:
        self._begun[generator] = origin

    def close_soon(self, generator: Generator, context: Context) -> None:
        self._to_close[generator] = context
        self._owner.bodies.loop.create_task(self._close(generator), context=context.copy())

    async def _close(self, generator: Generator) -> None:
        self._to_close.pop(generator, None)
        with suppress(BaseException):
            await generator.aclose()

    def collect(self) -> None:
        """Marks those that a stop ends. What a successful body has opened may serve later steps, as a client does."""
        for generator, origin in list(self._begun.items()):
            is_spared = self._owner.has_succeeded and not origin.is_task_cut_short()
            if generator.ag_frame is not None and not is_spared:
                self._to_close[generator] = origin.context
        self._begun.clear()

    def close_next(self) -> None:
        """One at a time and oldest first, because a generator's clean-up may close the one that it iterates."""
        if self._begun:
            self.collect()
        if self._to_close:
            self.close_soon(*next(iter(self._to_close.items())))

    def close_now(self) -> None:
        """For an owner that gets no more callbacks. Clean-up that awaits is cut short."""
        generators, self._to_close = self._to_close, {}
        for generator, context in generators.items():
            context.copy().run(_close_now, generator)


def _close_now(generator: Generator) -> None:
    with suppress(BaseException):
        closing = generator.aclose()
        closing.send(None)
        closing.close()


class _Origin:
    """Where one generator was first iterated. It is also the finalizer of that generator."""

    owner: Owner | None = None
    context: Context
    task: "weakref.ref[asyncio.Task[Any]] | None"

    def is_task_cut_short(self) -> bool:
        task = self.task() if self.task else None
        return task is not None and (task.cancelled() or not task.done())

    def __call__(self, generator: Any) -> None:
        """The collector may call this in the middle of any code, so it only queues a callback."""
        owner, context = self.owner, self.context
        if owner and owner.bodies.is_over:
            owner, context = current_owner.get(), copy_context()
        if owner:
            owner.bodies.loop.call_soon(_generators_of(owner).close_soon, generator, context, context=context.copy())


_next_origin = _Origin()


def _generators_of(owner: Owner) -> Generators:
    if owner.generators is None:
        owner.generators = Generators(owner)
    return owner.generators


def _record(generator: Any) -> None:
    """Python has just given the generator the current finalizer, so the next generator needs a new one."""
    global _next_origin
    origin, _next_origin = _next_origin, _Origin()
    watch_generators()
    origin.owner, origin.context = current_owner.get(), copy_context()
    if origin.owner:
        task = asyncio.current_task(origin.owner.bodies.loop)
        origin.task = weakref.ref(task) if task else None
        _generators_of(origin.owner).add(generator, origin)


def watch_generators() -> None:
    sys.set_asyncgen_hooks(_record, _next_origin)


def unwatch_generators() -> None:
    """Handler code has no hooks, as on replay."""
    sys.set_asyncgen_hooks(None, None)
