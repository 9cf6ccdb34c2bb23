"""Encodes values as JSON, and decodes them into the types that annotations name.

In each function that encodes, `what` names the value in a failure.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from ._failure import Failure
from ._values import models
from ._values.comparing import difference
from ._values.reading import reader_of
from ._values.unfit import Unfit
from ._values.writing import simplify, to_text

__all__ = ["Unfit", "convert", "decode", "encode", "encode_for_handler", "encode_output", "encode_result"]

_parse = json.JSONDecoder().raw_decode


def encode(what: str, value: Any) -> str:
    """For a reader outside Stepwell, who gets a pydantic model's public form."""
    return _encode(what, value, _public)


def encode_for_handler(what: str, value: Any) -> str:
    """For a handler, whose annotation is unknown here. A pydantic model must be able to read itself back."""
    return _encode(what, value, _readable)


def encode_output(value: Any, has_parent: Callable[[], bool]) -> str:
    return _encode("the handler's output", value, lambda value: _readable(value) if has_parent() else _public(value))


def encode_result(value: Any, shape: Any) -> str:
    """For a step. A result that holds an extended type must come back equal as a `shape`."""
    return _encode("the step's result", value, lambda value: _checked(value, shape, "the value"))


def _encode(what: str, value: Any, extended: Callable[[Any], str]) -> str:
    try:
        if value is None:
            return "null"
        if type(value) is int:
            return repr(value)
        try:
            text = to_text(value)
        except TypeError:
            text = ""
        text = text or extended(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise Failure("invalid-json", f"{what} cannot be JSON: {error}") from None
    # A lone surrogate becomes its JSON escape.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _public(value: Any, style: models.Style = models.STYLES[0]) -> str:
    return to_text(simplify(value, partial(models.write, style=style)))


def _readable(value: Any) -> str:
    def write_model(model: Any) -> Any:
        return json.loads(_checked(model, type(model), f"its {type(model).__name__}"))

    return to_text(simplify(value, write_model))


def _checked(value: Any, shape: Any, place: str) -> str:
    for style in models.STYLES:
        text = _public(value, style)
        try:
            problem = difference(value, convert(json.loads(text), shape, place), place, is_untyped=shape is Any)
        except Unfit as unfit:
            problem = f"once it is read back, {unfit}"
        if problem is None:
            return text
    raise ValueError(f"{problem}; annotate it with its exact type, or convert it to plain JSON values first")


def decode(text: str, shape: Any = Any) -> Any:
    """The text is the host's, which has checked that it is JSON."""
    value = _parse(text.lstrip())[0]
    return value if shape is Any or type(value) is shape else reader_of(shape)(value)


def convert(value: Any, shape: Any, place: str) -> Any:
    try:
        return reader_of(shape)(value)
    except Unfit as unfit:
        unfit.root = place
        raise
