"""Finds the cases for the handler. As a script, it prints what they give in plain CPython."""

import asyncio
import inspect
import json
import ssl
from urllib.request import urlopen

import cases
from address import API


def named(prefix):
    """Yields each function of the cases whose name starts with the prefix, after its module's name and its own."""
    for module in cases.MODULES:
        for name, function in vars(module).items():
            if name.startswith(prefix):
                yield f"{module.__name__.removeprefix('cases.')} {name}", function


async def observe(case):
    value = case()
    value = await value if inspect.isawaitable(value) else value
    with urlopen(f"{API}/seen") as seen:
        return {"value": value, "requests": json.load(seen)}


def trusting_the_mock(wrap):
    """Each client has its own way to name an authority, and a handler's clients need none."""

    def call(context, *arguments, **options):
        context.load_verify_locations("certificate.pem")
        return wrap(context, *arguments, **options)

    return call


if __name__ == "__main__":
    for name in ("wrap_socket", "wrap_bio"):
        setattr(ssl.SSLContext, name, trusting_the_mock(getattr(ssl.SSLContext, name)))
    print(json.dumps({name: asyncio.run(observe(case)) for name, case in named("case_")}))
