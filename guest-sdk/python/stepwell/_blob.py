"""A blob's handle."""

from collections.abc import Mapping
from typing import TypedDict

from ._failure import Failure

Blob = TypedDict("Blob", {"$blob": str, "bytes": int, "type": str})
"""Names a blob, and gives its size and media type. It is plain JSON, so it needs no annotation to pass."""


def id_of(blob: object) -> str:
    if isinstance(blob, Mapping) and isinstance(id := blob.get("$blob"), str) and id:
        return id
    raise Failure("invalid-request", f"{blob!r:.100} is not a blob's handle; give the dict that `put_blob` returned")
