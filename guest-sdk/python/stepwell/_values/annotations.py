"""Finds the annotated types of a class's fields and of a function's parameters and result."""

import functools
import inspect
import operator
import types
import typing
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

UNIONS = (typing.Union, types.UnionType)

_NEEDED = "the SDK reads this function's annotations at run time, so import that name outside `if TYPE_CHECKING`"

_results: dict[tuple[Any, ...], Any] = {}


def result_type(function: Callable[..., Any]) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    if isinstance(function, type):
        return function
    try:
        return _evaluate(function, getattr(function, "__annotations__", {}).get("return", Any))
    except NameError as error:
        raise NameError(f"{error}; {_NEEDED}", name=error.name) from None


def parameter_types(function: Callable[..., Any], most: int) -> list[Any]:
    """The types of the first parameters that can be given by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
        given = [one for one in parameters if one.kind not in (one.KEYWORD_ONLY, one.VAR_KEYWORD)][:most]
        while isinstance(function, functools.partial):
            function = function.func
        return [Any if one.annotation is one.empty else _evaluate(function, one.annotation) for one in given]
    except NameError as error:
        raise NameError(f"{error}; {_NEEDED}", name=error.name) from None
    except ValueError:
        # Some built-in functions have no signature.
        return [Any] * most


def _evaluate(function: Any, shape: Any) -> Any:
    if isinstance(shape, type):
        return shape
    if isinstance(shape, str):
        key = (function.__module__, getattr(function, "__type_params__", ()), shape)
        shape = _results.get(key) or _results.setdefault(key, _resolve(function, shape))
    elif _has_quoted_part(shape):
        # If the name is out of reach, that part of the value stays plain JSON.
        with suppress(NameError):
            shape = _resolve(function, shape)
    return typing.get_args(shape)[-1] if typing.get_origin(shape) in (abc.Awaitable, abc.Coroutine) else shape


def _has_quoted_part(shape: Any) -> bool:
    if isinstance(shape, str | typing.ForwardRef):
        return True
    parts = getattr(shape, "__args__", ())
    return bool(parts) and typing.get_origin(shape) is not typing.Literal and any(map(_has_quoted_part, parts))


def _resolve(function: Any, shape: Any) -> Any:
    """Evaluates only this annotation, since the function's others may name what only a type checker imports."""
    function, holder = inspect.unwrap(function), types.SimpleNamespace(__annotations__={"return": shape})
    names = {parameter.__name__: parameter for parameter in getattr(function, "__type_params__", ())}
    return typing.get_type_hints(holder, getattr(function, "__globals__", {}), names, include_extras=True)["return"]


def field_types(kind: type, arguments: tuple[Any, ...]) -> dict[str, Any]:
    """The fields of a dataclass, `TypedDict` or named tuple, with its own and its bases' type variables filled in."""
    bound = bind(getattr(kind, "__parameters__", ()), arguments)
    fields = {name: substitute(shape, bound) for name, shape in _hints(kind).items()}
    # A base may use the same variable for another type, so an inherited field is looked up in the base.
    for base in reversed(vars(kind).get("__orig_bases__", kind.__bases__)):
        origin = typing.get_origin(base) or base
        if isinstance(origin, type) and origin not in (object, typing.Generic):
            given = tuple(substitute(argument, bound) for argument in typing.get_args(base))
            for name, shape in field_types(origin, given).items():
                if name in fields and _is_inherited(kind, origin, name):
                    fields[name] = shape
    return fields


def _is_inherited(kind: type, base: type, name: str) -> bool:
    # A `TypedDict` copies its bases' annotations into its own.
    is_declared = not hasattr(kind, "__required_keys__") and name in getattr(kind, "__annotations__", ())
    return not is_declared and _hints(kind)[name] == _hints(base)[name]


@functools.cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind, include_extras=True)


def bind(parameters: tuple[Any, ...], arguments: tuple[Any, ...]) -> dict[Any, Any]:
    is_plain = all(isinstance(parameter, TypeVar) for parameter in parameters)
    return dict(zip(parameters, arguments, strict=False)) if is_plain else {}


def substitute(shape: Any, bound: dict[Any, Any]) -> Any:
    if not bound:
        return shape
    if isinstance(shape, TypeVar):
        return bound.get(shape, shape)
    if isinstance(shape, type):
        # pydantic makes a class of `Box[T]`.
        generic = getattr(shape, "__pydantic_generic_metadata__", {})
        parameters = generic.get("parameters", ())
    elif typing.get_origin(shape) in UNIONS:
        return union([substitute(member, bound) for member in typing.get_args(shape)])
    else:
        parameters = getattr(shape, "__parameters__", ()) if typing.get_origin(shape) else ()
    if not any(parameter in bound for parameter in parameters):
        return shape
    return shape[tuple(bound.get(parameter, parameter) for parameter in parameters)]


def union(members: list[Any]) -> Any:
    return functools.reduce(operator.or_, members)
