"""A case is a step's body that asserts. A flow is handler code, whose result the test in Rust checks."""

import sys
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

from stepwell import Context, Failure, http

KEY = "{{secret:model-key}}"
# The test gives the secret this value.
SECRET = "s3cr3t"

cases, flows = {}, {}


def case(function):
    cases.setdefault(function.__module__, []).append(function)
    return function


def flow(function):
    flows[function.__name__] = function
    return function


def api(path=""):
    return Context().config("api") + path


def refusing():
    """An allowed origin where nothing listens."""
    return Context().config("refusing")


def forbidden():
    """The mock under a name that is not allowed."""
    return api().replace("127.0.0.1", "localhost")


def equal(found, wanted):
    assert found == wanted, f"{found!r}, not {wanted!r}"


@contextmanager
def raises(kind, *words):
    caught = SimpleNamespace()
    try:
        yield caught
    except kind as error:
        caught.error = error
        assert all(word in str(error) for word in words), f"{error} lacks one of {words}"
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


class Counter:
    """Counts the requests that have its headers."""

    def __init__(self):
        self.headers = {"x-case": str(uuid.uuid4())}

    async def count(self):
        return await (await http.get(api("/count"), params={"key": self.headers["x-case"]})).json()


async def failure_of(ctx, body, *arguments, **options):
    try:
        return await ctx.step("fail", body, *arguments, **{"attempts": 1} | options)
    except Failure as failure:
        return [failure.code, failure.details, failure.retryable]


@flow
async def run_cases(ctx, module):
    before, wrong = set(sys.modules), []
    for body in cases[module]:
        try:
            await ctx.step(body.__name__, body, attempts=1, timeout=60)
        except Failure as failure:
            wrong.append(f"{body.__name__}: {failure}\n{failure.stack}")
    return {"cases": len(cases[module]), "wrong": wrong, "imported": sorted(set(sys.modules) - before)}
