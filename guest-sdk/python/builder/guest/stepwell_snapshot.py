"""Leaves the interpreter in the state from which a run costs least.

Every run starts from the same snapshot. So whatever CPython does on first use, each run would do again, and each page
that a run writes to must be copied for it and restored after it.
"""

import asyncio
import functools
import gc
import importlib
import itertools
import sys
from collections import deque
from contextlib import ExitStack
from contextvars import Context
from types import CodeType
from typing import Any

import _stepwell

from stepwell import Context as HandlerContext
from stepwell import _handler, _loop, attempt, http
from stepwell._bindings import Ok, operations, wire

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
    runtime = importlib.import_module("componentize_py_runtime")
    with ExitStack() as stack:

        def replace(module: Any, **values: Any) -> None:
            stack.callback(vars(module).update, {name: vars(module)[name] for name in values})
            vars(module).update(values)

        replace(runtime, call_import=Host().call)
        replace(_stepwell, Request=Request, poll=lambda requests, nanos: [0])
        # A handler can see both counts: one names its tasks, and the other orders a set of them.
        replace(_loop, _Task=functools.partial(_loop._Task, name="rehearsal"), _handler_order=itertools.count())
        stack.callback(asyncio.events._set_running_loop, None)
        for _ in range(REHEARSALS):
            Context().run(_loop.loop.drive, SCRIPT.run('{"count": 1}'))


async def script(ctx: HandlerContext, input: Any) -> Any:
    async def call(value: Any) -> str:
        reply = await http.post("http://localhost/", headers={"idempotency-key": attempt().key}, json=value)
        return await reply.text()

    await ctx.step("add", lambda count: count + 1, input["count"])
    return [await ctx.step("call", call, input, attempts=1), await ctx.step("echo", lambda: input)]


SCRIPT = _handler.Handler(script)
SCRIPT.prepare()


class Host:
    """Stands behind the generated bindings, so that their code is rehearsed too."""

    def __init__(self) -> None:
        self._progress: deque[Any] = deque()

    def call(self, index: int, arguments: list[Any]) -> Any:
        match sys._getframe(1).f_code.co_name:
            case "step":
                self._progress.append(operations.Progress_Execute([wire.Attempt(1, 1, "key", '{"edition":2}')]))
                return Ok(1)
            case "complete":
                self._progress.append(operations.Progress_Finished((1, operations.Outcome_Value(arguments[1].value))))
                return None
            case _:
                return Ok(self._progress.popleft())


class Request:
    def __init__(self, *arguments: Any) -> None:
        self._answers: list[Any] = [b"", b"{}", None, (200, [("content-type", b"application/json")]), None]

    def head(self) -> Any:
        return self._answers.pop()

    read = head

    def close(self) -> None:
        pass
