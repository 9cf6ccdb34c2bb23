"""Leaves the interpreter in the state from which a run costs least.

Every run starts from the same snapshot. So whatever CPython does on first use, each run would do again, and each page
that a run writes to must be copied for it and restored after it.
"""

import asyncio
import functools
import gc
import itertools
from collections import deque
from contextlib import ExitStack
from contextvars import Context
from types import CodeType, SimpleNamespace
from typing import Any

import _stepwell

from stepwell import Context as HandlerContext
from stepwell import _futures, _handler, _loop, attempt, http

# CPython specialises an instruction after a few executions, and one that has missed after some fifty.
REHEARSALS = 30


def settle(*, is_last: bool) -> None:
    """The last layer has the user's code, which could notice a rehearsal, and whose finalisers must still run."""
    if is_last:
        gc.collect()
        _stepwell.fill_holes()
    else:
        rehearse()
        gc.collect()
        immortalize()
    gc.freeze()


def immortalize() -> None:
    found = gc.get_objects()
    while found := _stepwell.make_immortal(found):
        # The collector does not look into code, or at keys that are strings.
        constants = [one.co_consts for one in found if type(one) is CodeType]
        keys = itertools.chain.from_iterable(one for one in found if type(one) is dict)
        found = [*gc.get_referents(*found), *constants, *keys]


def rehearse() -> None:
    """Runs a handler against a fake host, which specialises the SDK's bytecode and fills CPython's caches."""
    host = Host()
    with ExitStack() as stack:

        def replace(module: Any, **values: Any) -> None:
            stack.callback(vars(module).update, {name: vars(module)[name] for name in values})
            vars(module).update(values)

        replace(_stepwell, step=host.step, next_turn=host.next_turn, complete=host.complete)
        replace(_stepwell, enter=lambda operation: None, idle=lambda: None)
        replace(_stepwell, Request=Request, poll=lambda requests, nanos: [0])
        # A handler can see both counts: one names its tasks, and the other orders a set of them.
        replace(_loop, _Task=functools.partial(_futures._Task, name="rehearsal"))
        replace(_futures, _handler_order=itertools.count())
        stack.callback(asyncio.events._set_running_loop, None)
        # The editions share most of their code, which ends up specialised for the last.
        for host.edition in [1] * REHEARSALS + [2] * REHEARSALS:
            Context().run(_loop.loop.drive, SCRIPT.run('{"count": 1}'))


async def script(ctx: HandlerContext, input: Any) -> Any:
    async def call(value: Any) -> str:
        reply = await http.post("http://localhost/", headers={"idempotency-key": attempt().key}, json=value)
        return await reply.text()

    async def look_up() -> Any:
        return await (await http.get("http://localhost/")).json()

    await ctx.step("add", lambda count: count + 1, input["count"])
    await ctx.step("look up", look_up)
    return [await ctx.step("call", call, input, attempts=1), await ctx.step("echo", lambda: input)]


SCRIPT = _handler.Handler(script)
SCRIPT.prepare()


class Host:
    edition = 1

    def __init__(self) -> None:
        self._turns: deque[Any] = deque()

    def step(self, name: str, options: str | None) -> int:
        extra = '{"edition":2}' if self.edition > 1 else None
        attempts = [SimpleNamespace(operation=1, number=1, idempotency_key="key", extra=extra)]
        self._turns.append(SimpleNamespace(stop=[], start=attempts) if self.edition > 1 else attempts)
        return 1

    def complete(self, operation: int, json: str) -> None:
        self._turns.append((operation, json))

    def next_turn(self) -> Any:
        return self._turns.popleft() if self._turns else SimpleNamespace(stop=[], start=[])


class Request:
    def __init__(self, *arguments: Any) -> None:
        self._answers: list[Any] = [b"", b"{}", None, (200, [("content-type", b"application/json")]), None]

    def head(self) -> Any:
        return self._answers.pop()

    read = head

    def close(self) -> None:
        pass
