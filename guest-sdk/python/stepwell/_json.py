"""Encodes values as JSON, and decodes them into the types that annotations name."""

import dataclasses
import json
import types
import typing
from collections import abc
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any
from uuid import UUID

from ._failure import Failure

_CONTAINERS: dict[Any, Any] = {abc.Sequence: list, abc.Iterable: list, abc.Mapping: dict}


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if _is_model(type(value)):
        return json.loads(value.json(by_alias=True))
    raise TypeError(f"it holds a {type(value).__name__}; use a dict, list, string or dataclass")


def _is_model(shape: Any) -> bool:
    """Whether it is a model of pydantic 1."""
    return hasattr(shape, "parse_obj") and hasattr(shape, "__fields__")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def encode(what: str, value: Any) -> str:
    """`what` names the value in a failure."""
    try:
        # A lone surrogate becomes its JSON escape.
        return _encoder.encode(value).encode(errors="backslashreplace").decode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Failure("invalid-json", f"{what} cannot be JSON: {error}") from None


class Unfit(Exception):
    """A value is not of the type that was asked for."""


def decode(text: str, shape: Any = Any) -> Any:
    return convert(json.loads(text), shape, "the value")


def convert(value: Any, shape: Any, place: str) -> Any:
    if shape is Any or type(value) is shape:
        return value
    origin, parts = typing.get_origin(shape) or shape, typing.get_args(shape)
    origin = _CONTAINERS.get(origin, origin)
    if hasattr(origin, "__value__") or hasattr(origin, "__supertype__"):
        return convert(value, getattr(origin, "__value__", None) or origin.__supertype__, place)
    if origin in (typing.Union, types.UnionType):
        return _one_of(value, parts, place)
    if origin is typing.Annotated:
        return convert(value, parts[0], place)
    if origin is typing.Literal:
        if any(type(part) is type(value) and part == value for part in parts):
            return value
    elif origin is None:
        return convert(value, type(None), place)
    elif origin is object or not isinstance(origin, type):
        return value
    else:
        try:
            return _build(value, origin, parts, place)
        except (TypeError, ValueError, ArithmeticError) as error:
            raise Unfit(f"{place} is no {origin.__name__}: {error}") from None
    raise Unfit(f"{place} is {value!r:.100}, not one of {parts}")


def _one_of(value: Any, shapes: tuple[Any, ...], place: str) -> Any:
    if type(value) in shapes:
        return value
    reasons = []
    for shape in shapes:
        try:
            return convert(value, shape, place)
        except Unfit as unfit:
            reasons += [] if shape is type(None) else [str(unfit)]
    raise Unfit("; and ".join(reasons))


def _build(value: Any, kind: Any, parts: tuple[Any, ...], place: str) -> Any:
    if _is_model(kind):
        return kind.parse_obj(value)
    if issubclass(kind, Enum):
        return kind(value)
    if kind in (date, datetime, time):
        return kind.fromisoformat(value)
    if kind in (Decimal, UUID) and isinstance(value, str | int | float):
        return kind(str(value))
    if kind is float and type(value) is int:
        return float(value)
    if isinstance(value, list) and hasattr(kind, "_fields"):
        return kind(*_build(value, tuple, tuple(hints(kind).get(name, Any) for name in kind._fields), place))
    if isinstance(value, list) and kind in (list, tuple):
        is_fixed = kind is tuple and parts and parts[-1] is not ...
        shapes = parts if is_fixed else [parts[0] if parts else Any] * len(value)
        if len(shapes) != len(value):
            raise ValueError(f"it has {len(value)} items, not {len(shapes)}")
        return kind(convert(item, shapes[at], f"{place}[{at}]") for at, item in enumerate(value))
    if isinstance(value, dict) and kind is dict:
        key_shape, shape = parts or (Any, Any)
        # JSON's keys are strings.
        keys = [int(key) if key_shape is int else convert(key, key_shape, f"a key of {place}") for key in value]
        return {key: convert(item, shape, f"{place}[{key!r}]") for key, item in zip(keys, value.values(), strict=True)}
    if isinstance(value, dict) and dataclasses.is_dataclass(kind) and isinstance(kind, type):
        names = [field.name for field in dataclasses.fields(kind) if field.init and field.name in value]
        return kind(**{name: convert(value[name], hints(kind)[name], f"{place}.{name}") for name in names})
    if isinstance(value, dict) and hasattr(kind, "__required_keys__"):
        if missing := sorted(kind.__required_keys__ - value.keys()):
            raise ValueError(f"it lacks {', '.join(missing)}")
        return {key: convert(item, hints(kind).get(key, Any), f"{place}[{key!r}]") for key, item in value.items()}
    raise TypeError(f"it is {value!r:.100}")


@cache
def hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)
