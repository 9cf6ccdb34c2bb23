"""Makes a handler's readers during the build. One that is missed here is made in each run that needs it."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from . import models
from .annotations import result_type
from .reading import finish_postponed, reader_of


def prepare(handler: Any, shapes: list[Any]) -> None:
    """Follows the names in the handler's code to the types that it may ask for, and the bodies that it may run."""
    models.prepare()
    for shape in shapes:
        reader_of(shape)
    found, seen = [handler], {id(handler)}
    for value in found:
        # A name may be anything at all. If it is used as a type, the run reports what is wrong with it.
        with suppress(Exception):
            for named in _visit(value, handler.__module__):
                if id(named) not in seen:
                    seen.add(id(named))
                    found.append(named)
    finish_postponed()


def _is(value: object, *kinds: type) -> bool:
    """`isinstance` would ask a lazy proxy, such as `openai.chat`, for its class, and so make it load."""
    return issubclass(type(value), kinds)


def _visit(value: Any, entry: str) -> Iterator[Any]:
    if _is(value, FunctionType):
        function = inspect.unwrap(value)
        if _may_use_sdk(function.__module__, entry):
            yield from _named_by(function)
        reader_of(result_type(value))
    elif _is(value, type):
        if _may_use_sdk(value.__module__, entry):
            yield from (getattr(member, "__func__", member) for member in vars(value).values())
        # Pydantic AI's `Agent` is a dataclass too, and has no schema.
        if not models.is_pydantic_ai(value):
            reader_of(value)
    elif type(value).__module__ in ("types", "typing", "typing_extensions"):
        reader_of(value)
    elif _may_use_sdk(type(value).__module__, entry):
        yield type(value)


@cache
def _may_use_sdk(module: str, entry: str) -> bool:
    """Keeps the search out of the libraries."""

    def is_sdk(value: Any) -> bool:
        if _is(value, ModuleType):
            return _is_in_sdk(value.__name__)
        return _is(value, type, FunctionType) and _is_in_sdk(value.__module__)

    return module == entry or (not _is_in_sdk(module) and any(map(is_sdk, list(vars(sys.modules[module]).values()))))


def _is_in_sdk(module: str) -> bool:
    return module.partition(".")[0] == "stepwell"


def _named_by(function: FunctionType) -> Iterator[Any]:
    names = list(dict.fromkeys(_names(function.__code__)))
    scopes = [function.__globals__]
    for scope in scopes:
        for value in [scope[name] for name in names if name in scope]:
            if not _is(value, ModuleType):
                yield value
            elif not any(vars(value) is known for known in scopes):
                scopes.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
