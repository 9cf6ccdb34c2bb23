"""The response models of `openai`, `anthropic` and other clients of the same make.

Such a client builds its models without validation, so a real reply may lack a required field, or hold a value that its
type does not list. A model is therefore written as the API sent it, and read by the client's own lenient code.
"""

import sys
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from . import models
from .annotations import UNIONS, substitute
from .unfit import mismatch

Reader = Callable[[Any], Any]


@cache
def _builder(kind: type) -> Any:
    module = sys.modules.get(f"{kind.__module__.partition('.')[0]}._models")
    is_its_model = models.is_model(kind) and issubclass(kind, getattr(module, "BaseModel", ()))
    return getattr(module, "construct_type", None) if is_its_model else None


def _members(shape: Any) -> list[Any]:
    origin, parts = typing.get_origin(shape), typing.get_args(shape)
    if origin is typing.Annotated:
        return _members(parts[0])
    return [member for part in parts for member in _members(part)] if origin in UNIONS else [shape]


def owns(shape: Any) -> bool:
    """Whether it is a vendor's model, or a union of them."""
    return all(isinstance(member, type) and _builder(member) for member in _members(shape))


def write(value: Any) -> dict[str, Any]:
    """Unlike `to_dict`, this keeps what the client has parsed, and builds no schema."""
    held, given = vars(value), value.__pydantic_fields_set__
    declared = {
        field.alias or name: held[name]
        for name, field in type(value).__pydantic_fields__.items()
        if name in held and (name in given or held[name] not in (None, field.default))
    }
    return declared | (value.__pydantic_extra__ or {})


def reader(shape: Any, reader_of: Callable[[Any], Reader]) -> Reader:
    members = _members(shape)
    build, target = _builder(members[0]), models.origin_of(shape) if isinstance(shape, type) else shape
    arguments = [argument for member in members for argument in member.__pydantic_generic_metadata__["args"]]
    if arguments:
        reader_of(arguments[0])

    def fill(value: Any) -> None:
        """Reads the `T` of `ParsedMessage[T]` and its like, which the clients do not pass down to the inner models."""
        kind: type = type(value)
        if isinstance(value, list):
            for item in value:
                fill(item)
        elif _builder(kind):
            held, generic = vars(value), _generic_fields(kind)
            for name, item in held.items():
                if name not in generic:
                    fill(item)
                elif item is not None:
                    field = generic[name]
                    held[name] = reader_of(substitute(field, dict.fromkeys(field.__parameters__, arguments[0])))(item)

    def read(value: Any) -> Any:
        if not isinstance(value, dict):
            raise mismatch(members[0], value)
        model = build(value=value, type_=target)
        if arguments:
            fill(model)
        return model

    return read


@cache
def _generic_fields(kind: Any) -> dict[str, Any]:
    fields = {name: field.annotation for name, field in kind.__pydantic_fields__.items()}
    return {
        name: shape
        for name, shape in fields.items()
        if any(isinstance(part, TypeVar) for part in typing.get_args(shape))
    }
