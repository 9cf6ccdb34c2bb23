"""Turns an annotation into a reader: a function from parsed JSON to a value of that type."""

import collections
import dataclasses
import json
import typing
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from . import models, scalars, vendors, writing
from .annotations import UNIONS, bind, field_types, substitute, union
from .unfit import Reason, Unfit, is_no, mismatch

T = TypeVar("T")
Reader = Callable[[Any], Any]

_NONE = type(None)
_BASIC_CONTAINERS: dict[Any, type] = {list: list, tuple: tuple, dict: dict}
_BASIC_CONTAINERS |= {abc.Sequence: list, abc.Iterable: list, abc.Mapping: dict}
_CONTAINERS = _BASIC_CONTAINERS | {abc.MutableSequence: list, abc.Collection: list, abc.MutableMapping: dict}
_CONTAINERS |= {abc.Set: set, abc.MutableSet: set}
_CONTAINERS |= {
    kind: kind for kind in (set, frozenset, collections.deque, collections.OrderedDict, collections.Counter)
}
_QUALIFIERS = [
    typing.Annotated,
    typing.Final,
    typing.Required,
    typing.NotRequired,
    getattr(typing, "ReadOnly", object()),
]
_REFUSALS = (TypeError, ValueError, ArithmeticError)

_readers: dict[Any, Reader] = {}
_basic_readers: dict[Any, Reader] = {}
_postponed: list[Callable[[], object]] = []


def reader_of(shape: Any, is_basic: bool = False) -> Reader:
    """With `is_basic`, the reader refuses the extended types of the standard library."""
    known, key = _basic_readers if is_basic else _readers, shape if isinstance(shape, type) else _key(shape)
    try:
        reader = known.get(key)
    except TypeError:
        # `Annotated` may hold a note that has no hash.
        return _compile(shape, is_basic)
    if reader is None:
        reader = known[key] = _compile(shape, is_basic)
    return reader


def _key(shape: Any) -> Any:
    """`A | B` equals `B | A`, but is read differently."""
    parts = None if isinstance(shape, type) else getattr(shape, "__args__", None)
    return (shape, *map(_key, parts)) if parts else shape


def _postpone(work: Callable[[], T]) -> Callable[[], T]:
    """A type may hold itself, or a name that does not resolve, which is an error only once a value gets there."""
    once = cache(work)
    _postponed.append(once)
    return once


def finish_postponed() -> None:
    # The bound stops a type that expands for ever, such as a `Nest[T]` that holds a `Nest[list[T]]`.
    for _ in range(2000):
        if not _postponed:
            break
        with suppress(Exception):
            _postponed.pop(0)()


def _same(value: Any) -> Any:
    return value


def _late(make: Callable[[], Reader]) -> Reader:
    reader = _postpone(make)
    return lambda value: reader()(value)


def _compile(shape: Any, is_basic: bool) -> Reader:
    origin, parts = typing.get_origin(shape) or shape, typing.get_args(shape)
    if shape is Any or origin is object:
        return _same
    if origin is None:
        return reader_of(_NONE)
    if vendors.owns(shape):
        return vendors.reader(shape, reader_of)
    if models.owns(shape):
        return _late(lambda: models.reader(shape))
    if hasattr(origin, "__supertype__"):
        return reader_of(origin.__supertype__, is_basic)
    if type(origin).__name__ == "TypeAliasType":
        return _late(lambda: reader_of(substitute(origin.__value__, bind(origin.__type_params__, parts)), is_basic))
    if origin in UNIONS:
        return _union(parts, is_basic)
    if origin in _QUALIFIERS and parts:
        return reader_of(parts[0], is_basic)
    if origin is typing.Literal:
        return _literal(parts, is_basic)
    if not isinstance(origin, type):
        return _same
    writing.basic_writer(origin)
    if container := (_BASIC_CONTAINERS if is_basic else _CONTAINERS).get(origin):
        return (_mapping if issubclass(container, dict) else _sequence)(container, parts, is_basic)
    return _class(origin, parts, is_basic)


def _class(kind: Any, parts: tuple[Any, ...], is_basic: bool) -> Reader:
    if models.is_v1(kind):
        return _made(kind, kind.parse_obj)
    if issubclass(kind, Enum):
        return _made(kind, kind)
    if kind in (date, datetime, time):
        return _made(kind, kind.fromisoformat)
    if kind in (Decimal, UUID):
        return _made(kind, lambda value: kind(str(value)), (str, int, float))
    if kind is float:
        return _made(kind, float, (int,), but_not=bool)
    if hasattr(kind, "_fields"):
        return _late(lambda: _named_tuple(kind, parts, is_basic))
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__required_keys__"):
        return _record(kind, parts, is_basic)
    if not is_basic and issubclass(kind, scalars.ALL):
        return _made(kind, lambda value: scalars.read(kind, value))
    if not is_basic and kind not in (str, int, bool) and issubclass(kind, str | int | float):
        accepted = (str,) if issubclass(kind, str) else (int,) if issubclass(kind, int) else (int, float)
        return _made(kind, kind, accepted, but_not=bool)
    return _made(kind, _same, ())


def _made(kind: type, make: Reader, accepted: tuple[type, ...] = (object,), but_not: type | None = None) -> Reader:
    def read(value: Any) -> Any:
        if type(value) is kind:
            return value
        if type(value) is but_not or not isinstance(value, accepted):
            raise mismatch(kind, value)
        try:
            return make(value)
        except _REFUSALS as error:
            raise is_no(kind, error) from None

    return read


def _literal(choices: tuple[Any, ...], is_basic: bool) -> Reader:
    written = [(choice, choice) for choice in choices]
    written += [(choice.value, choice) for choice in choices if isinstance(choice, Enum) and not is_basic]

    def read(value: Any) -> Any:
        for plain, choice in written:
            if type(plain) is type(value) and plain == value:
                return choice
        raise Unfit(Reason(f"is {value!r:.100}, not one of {choices}"))

    return read


def _union(members: tuple[Any, ...], is_basic: bool) -> Reader:
    """The first member that fits wins. A basic one goes first, so `set[int] | list[int]` is a list, as in release 1."""
    exact = {member for member in members if isinstance(member, type)}
    lenient = [member for member in members if vendors.owns(member)]
    validated = [member for member in members if models.owns(member) and member not in lenient]
    others = [member for member in members if member is not _NONE and member not in lenient + validated]
    first = [reader_of(member, True) for member in others] if len(others) > 1 and not (validated or is_basic) else []
    # pydantic and the vendors choose better among their own. A vendor's model fits any object, so it goes last.
    readers = [
        reader_of(member, is_basic) if member in others else _choice(validated)
        for member in members
        if member in others + validated[:1]
    ]
    readers += [_choice(lenient)] if lenient else []

    def read(value: Any) -> Any:
        if type(value) in exact:
            return value
        for reader in first:
            try:
                return reader(value)
            except Unfit:
                pass
        reasons: list[Reason] = []
        for reader in readers:
            try:
                return reader(value)
            except Unfit as unfit:
                reasons += unfit.reasons
        raise Unfit(*reasons)

    return read


def _choice(members: list[Any]) -> Reader:
    if len(members) == 1:
        return reader_of(members[0])
    shape = union(members)
    return vendors.reader(shape, reader_of) if vendors.owns(shape) else _late(lambda: models.reader(shape))


def _sequence(kind: type, parts: tuple[Any, ...], is_basic: bool) -> Reader:
    if kind is tuple and parts and parts[-1] is not ...:
        return _row(tuple, tuple, [reader_of(part, is_basic) for part in parts])
    read_item = reader_of(parts[0] if parts else Any, is_basic)

    def read(value: Any) -> Any:
        if type(value) is not list:
            raise mismatch(kind, value)
        items = []
        try:
            for item in value:
                items.append(read_item(item))
            return items if kind is list else kind(items)
        except Unfit as unfit:
            raise unfit.within(f"[{len(items)}]") from None
        except _REFUSALS as error:
            raise is_no(kind, error) from None

    return read


def _named_tuple(kind: Any, parts: tuple[Any, ...], is_basic: bool) -> Reader:
    shapes = field_types(kind, parts)
    return _row(kind, lambda items: kind(*items), [reader_of(shapes.get(name, Any), is_basic) for name in kind._fields])


def _row(kind: type, make: Reader, readers: list[Reader]) -> Reader:
    def read(value: Any) -> Any:
        if len(value) != len(readers):
            raise ValueError(f"it has {len(value)} items, not {len(readers)}")
        items = []
        try:
            for reader, item in zip(readers, value, strict=True):
                items.append(reader(item))
        except Unfit as unfit:
            raise unfit.within(f"[{len(items)}]") from None
        return make(items)

    return _made(kind, read, (list,))


def _mapping(kind: type, parts: tuple[Any, ...], is_basic: bool) -> Reader:
    if kind is collections.Counter:
        parts = (*(parts or (Any,)), Any)
    key_shape, item_shape = parts if len(parts) == 2 else (Any, Any)
    read_key, read_item = _keys(key_shape, is_basic), reader_of(item_shape, is_basic)

    def read(value: Any) -> Any:
        if type(value) is not dict:
            raise mismatch(kind, value)
        try:
            keys = value if key_shape is str else [read_key(key) for key in value]
            items = {}
            for key, item in zip(keys, value.values(), strict=True):
                try:
                    items[key] = read_item(item)
                except Unfit as unfit:
                    raise unfit.within(f"[{key!r}]") from None
        except _REFUSALS as error:
            raise is_no(kind, error) from None
        return items if kind is dict else kind(items)

    return read


def _keys(shape: Any, is_basic: bool) -> Reader:
    """JSON's keys are strings, so any other key is written as its JSON."""
    reader = int if shape is int else reader_of(shape, is_basic)

    def read(key: str) -> Any:
        try:
            return reader(key)
        except Unfit as unfit:
            if not is_basic:
                with suppress(ValueError, Unfit):
                    return reader(json.loads(key))
            raise Unfit(*(reason._replace(is_about_key=True) for reason in unfit.reasons)) from None

    return read


def _record(kind: type[Any], parts: tuple[Any, ...], is_basic: bool) -> Reader:
    """Reads a dataclass, which drops unknown keys, or a `TypedDict`, which keeps them."""
    readers = _postpone(lambda: {name: reader_of(shape, is_basic) for name, shape in field_types(kind, parts).items()})

    def read_dataclass(value: dict[str, Any]) -> Any:
        fields = {}
        for name in names:
            if name in value:
                try:
                    fields[name] = readers()[name](value[name])
                except Unfit as unfit:
                    raise unfit.within(f".{name}") from None
        return kind(**fields)

    def read_typed_dict(value: dict[str, Any]) -> Any:
        if (missing := kind.__required_keys__ - value.keys()) and (missing := missing - _optional_keys(kind, parts)):
            raise ValueError(f"it lacks {', '.join(sorted(missing))}")
        fields = {}
        for key, item in value.items():
            try:
                fields[key] = readers().get(key, _same)(item)
            except Unfit as unfit:
                raise unfit.within(f"[{key!r}]") from None
        return fields

    if not dataclasses.is_dataclass(kind):
        return _made(kind, read_typed_dict, (dict,))
    names = [field.name for field in dataclasses.fields(kind) if field.init]
    return _made(kind, read_dataclass, (dict,))


def _optional_keys(kind: type, parts: tuple[Any, ...]) -> set[str]:
    """`__required_keys__` misses a `NotRequired` in an annotation that is a string."""

    def is_optional(shape: Any) -> bool:
        origin = typing.get_origin(shape)
        return origin is typing.NotRequired or (origin in _QUALIFIERS and is_optional(typing.get_args(shape)[0]))

    return {name for name, shape in field_types(kind, parts).items() if is_optional(shape)}
