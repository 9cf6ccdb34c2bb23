"""Says where a value that was read back differs from the one that was written. It names types, and never values."""

from datetime import datetime
from typing import Any

from . import models, vendors


def difference(sent: Any, back: Any, place: str, is_loose: bool = False, *, is_untyped: bool = False) -> str | None:
    """`is_loose` holds within a vendor's value, whose untyped parts are plain JSON by the vendor's own design.

    `is_untyped` says that there is no annotation at all. A model or a dataclass is then meant to come back as JSON.
    """
    if sent == back or (is_untyped and models.fields_of(sent) is not None):
        return None
    kind, other = models.origin_of(type(sent)), models.origin_of(type(back))
    is_vendors = vendors.owns(kind) or models.is_pydantic_ai(kind)
    if isinstance(sent, list | tuple) and isinstance(back, list | tuple) and len(sent) == len(back):
        parts = [(f"[{at}]", item, back[at]) for at, item in enumerate(sent)]
    elif isinstance(sent, dict) and isinstance(back, dict) and sent.keys() == back.keys():
        parts = [(f"[{key!r}]", item, back[key]) for key, item in sent.items()]
    elif kind is other and (fields := models.fields_of(sent)) is not None:
        is_loose, returned = is_vendors, models.fields_of(back) or {}
        parts = [(f".{name}", fields.get(name), returned.get(name)) for name in fields | returned]
    elif is_loose or (vendors.owns(other) and issubclass(kind, other)):
        # A stream's final message is a subclass of `Message`, which keeps the added fields as extra ones.
        return None
    elif kind is not other:
        return f"{place} has the type {kind.__name__}, but would come back as {other.__name__}"
    elif isinstance(sent, datetime) and sent.isoformat() == back.isoformat():
        # In the hour that a zone repeats, a time equals none of another zone.
        return None
    else:
        return f"{place} would come back with {'other keys' if isinstance(sent, dict) else 'another value'}"
    found = (difference(one, two, place + step, is_loose, is_untyped=is_untyped) for step, one, two in parts)
    return next(filter(None, found), None)
