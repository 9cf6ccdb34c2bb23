"""The types that pydantic 2 reads and writes. The SDK uses pydantic only if the handler has imported it."""

import dataclasses
import json
import sys
import typing
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from .unfit import Reason, Unfit

Style = dict[str, bool]
"""Options of `model_dump`."""

STYLES: tuple[Style, ...] = (
    {"by_alias": True},
    {"by_alias": True, "round_trip": True},
    {"by_alias": False, "round_trip": True},
)
"""The first is a model's public form. The others are for a model that cannot read that form: one that refuses its own
computed fields, and one that is written under other aliases than it is read."""

_MASK = "**********"
_to_text = json.JSONEncoder(separators=(",", ":")).encode


def _is_loaded() -> bool:
    return "pydantic_core" in sys.modules and "pydantic" in sys.modules


def prepare() -> None:
    """pydantic imports its adapter on first use, which a run should not pay for."""
    if _is_loaded():
        _class_adapter(int)


def is_v1(kind: type) -> bool:
    return not is_model(kind) and hasattr(kind, "parse_obj") and hasattr(kind, "__fields__")


def is_model(kind: type) -> bool:
    return hasattr(kind, "__pydantic_generic_metadata__")


def origin_of(kind: Any) -> Any:
    """`Box`, for `Box[int]`."""
    return getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") or kind


def is_pydantic_ai(kind: type) -> bool:
    """Its messages are plain dataclasses, but their annotations and hooks are written for pydantic."""
    return kind.__module__.startswith("pydantic_ai.") and dataclasses.is_dataclass(kind)


def owns(shape: Any) -> bool:
    if not _is_loaded():
        return False
    kind = typing.get_origin(shape) or shape
    if kind is typing.Annotated:
        return any(map(_is_constraint, shape.__metadata__))
    hooks = ("__get_pydantic_core_schema__", "__pydantic_validator__")
    return isinstance(kind, type) and (any(hasattr(kind, hook) for hook in hooks) or is_pydantic_ai(kind))


def _is_constraint(note: object) -> bool:
    package = type(note).__module__.partition(".")[0]
    return package in ("pydantic", "annotated_types") or hasattr(note, "__get_pydantic_core_schema__")


def reader(shape: Any) -> Callable[[Any], Any]:
    """Validates JSON text, because a strict model takes a date or a tuple from that, but not from a `str` or `list`."""
    is_alone = isinstance(shape, type) and is_model(shape)
    if is_alone:
        shape.model_rebuild(raise_errors=False, _parent_namespace_depth=0)
    elif dataclasses.is_dataclass(origin := typing.get_origin(shape)):
        # A value does not know its class's arguments, so this is the adapter that writes it.
        _list_adapter(origin)
    validate = shape.model_validate_json if is_alone else _list_adapter(shape).validate_json
    invalid = sys.modules["pydantic_core"].ValidationError

    def read(value: Any) -> Any:
        try:
            if is_alone:
                return validate(_to_text(value), by_name=True)
            return validate(_to_text([value]), by_name=True)[0]
        except invalid as error:
            found = error.errors(include_url=False, include_input=False)[:10]
            paths = ["".join(map(_step, one["loc"][0 if is_alone else 1 :])) for one in found]
            reasons = [Reason(f"is invalid: {one['msg']}", path) for one, path in zip(found, paths, strict=True)]
            raise Unfit(*reasons) from None

    return read


def _step(part: str | int) -> str:
    return f"[{part}]" if isinstance(part, int) else f".{part}"


def _list_adapter(shape: Any) -> Any:
    """An adapter takes a configuration only if it is not for a dataclass itself, so it is for a list."""
    messages = sys.modules.get("pydantic_ai.messages")
    if messages and shape in (messages.ModelMessage, messages.ModelRequest, messages.ModelResponse):
        # This schema is large, and the library has it already.
        messages.ModelMessagesTypeAdapter.rebuild()
        return messages.ModelMessagesTypeAdapter
    return _class_adapter(shape) if isinstance(shape, type) else _new_adapter(shape)


def _new_adapter(shape: Any) -> Any:
    config = {} if _decodes_itself(shape) else {"ser_json_bytes": "base64", "val_json_bytes": "base64"}
    return sys.modules["pydantic"].TypeAdapter(list[shape], config=config)


def _decodes_itself(shape: Any) -> bool:
    """`Base64Bytes` and its like must get the text as it was sent."""
    is_encoded = any(type(note).__name__ == "EncodedBytes" for note in getattr(shape, "__metadata__", ()))
    return is_encoded or any(map(_decodes_itself, getattr(shape, "__args__", ())))


_class_adapter = cache(_new_adapter)


def write(value: Any, style: Style) -> Any:
    # A field that holds another type than it declares is for the caller to judge, so no warning is printed.
    options = {"mode": "json", "warnings": False, **style}
    try:
        if is_model(type(value)):
            plain = value.model_dump(**options)
        else:
            (plain,) = _list_adapter(type(value)).dump_python([value], **options)
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"pydantic cannot write its {type(value).__name__}: {error}") from None
    _refuse_masks(value, _to_text(plain))
    return plain


def _refuse_masks(value: Any, text: str) -> None:
    types = sys.modules.get("pydantic.types")
    # A subclass of `Secret` may have a mask of its own.
    if types and (_MASK in text or types.Secret.__subclasses__()):
        for secret in _secrets(value):
            if (mask := str(secret)) and _to_text(mask) in text:
                raise ValueError(
                    f"it holds a {type(secret).__name__}, which pydantic writes as a mask; "
                    "leave it out, and read the secret in the body that needs it"
                )


def _secrets(value: Any) -> Iterator[Any]:
    if hasattr(type(value), "get_secret_value"):
        yield value
    elif isinstance(value, dict):
        yield from _secrets([*value, *value.values()])
    elif isinstance(value, list | tuple | set | frozenset | deque):
        for item in value:
            yield from _secrets(item)
    elif fields := fields_of(value):
        yield from _secrets(fields)


def fields_of(value: Any) -> dict[str, Any] | None:
    """All that a model or a dataclass holds."""
    kind = type(value)
    if is_model(kind):
        declared = {name: vars(value).get(name) for name in kind.__pydantic_fields__}
        return declared | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    return None
