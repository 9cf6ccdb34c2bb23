"""Turns values into what `json` can write."""

import dataclasses
import json
from collections import deque
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cache
from operator import attrgetter, methodcaller
from typing import Any
from uuid import UUID

from . import models, scalars, vendors

_ATOMS = frozenset([str, int, float, bool, type(None)])


@cache
def basic_writer(kind: Any) -> Callable[[Any], Any] | None:
    if issubclass(kind, Enum) and not dataclasses.is_dataclass(kind):
        return attrgetter("value")
    if models.owns(kind):
        return None
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if field.init]
        return lambda value: {name: getattr(value, name) for name in names}
    if issubclass(kind, date | time):
        return methodcaller("isoformat")
    if issubclass(kind, Decimal | UUID):
        return str
    if models.is_v1(kind):
        return lambda value: json.loads(value.json(by_alias=True))
    return None


def _write_basic(value: Any) -> Any:
    kind: type = type(value)
    if write := basic_writer(kind):
        return write(value)
    raise TypeError


to_text = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_write_basic).encode
"""Raises `TypeError` unless all of the value is basic."""


def simplify(value: Any, write_model: Callable[[Any], Any]) -> Any:
    """Replaces all that is extended. It walks the value in Python, which `to_text` spares a basic value."""
    kind: type = type(value)
    if kind in _ATOMS or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | deque):
        return [item if type(item) in _ATOMS else simplify(item, write_model) for item in value]
    if isinstance(value, dict):
        plain = {
            key if type(key) is str else _key(simplify(key, write_model)): (
                item if type(item) in _ATOMS else simplify(item, write_model)
            )
            for key, item in value.items()
        }
        if len(plain) < len(value):
            raise ValueError("two keys of one dict are written as the same string")
        return plain
    if write := basic_writer(kind):
        return simplify(write(value), write_model)
    if vendors.owns(kind):
        return simplify(vendors.write(value), write_model)
    if models.owns(kind):
        return write_model(value)
    if isinstance(value, set | frozenset):
        # The order of a set differs between builds, and its JSON must not.
        return sorted([simplify(item, write_model) for item in value], key=_rank)
    if isinstance(value, scalars.ALL):
        return scalars.write(value)
    raise TypeError(f"it holds a {kind.__name__}; use a dict, list, string or dataclass")


def _key(plain: Any) -> str:
    return plain if isinstance(plain, str) else to_text(plain)


def _rank(plain: Any) -> tuple[int, Any]:
    return (0, plain) if isinstance(plain, int | float) else (1, to_text(plain))
