"""Filters for runs, and their query string."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import TypedDict
from urllib.parse import urlencode

from ._types import Status

Time = datetime | date | str
"""Text is such as `2h`, `yesterday` or `2026-03-14 09:30`. Text with no zone, and a `date`, are in UTC."""


class RunFilter(TypedDict, total=False):
    """Every condition that is not `None` must hold. A range of time includes its start and not its end."""

    status: Status | None
    handler: str | None
    version: int | None
    labels: Mapping[str, str] | None
    """A run must have all of these."""
    error_code: str | None
    parent: str | None
    """The id of a run, to select its children."""
    since: Time | None
    """With `until`, the range in which the run was created."""
    until: Time | None
    ended_since: Time | None
    """With `ended_until`, the range in which the run ended."""
    ended_until: Time | None
    id_prefix: str | None
    retried: bool | None
    ended: bool | None
    """`False` selects the runs that are open."""
    queue: str | None
    """Selects the runs with a task that waits for a worker on this queue."""
    throttle: str | None
    """Selects the runs with an attempt that waits at this throttle."""


def query_of(filter: RunFilter) -> str:
    pairs = [(name, text_of(value)) for name, value in filter.items() if name != "labels" and value is not None]
    for name, value in (filter.get("labels") or {}).items():
        # The host would split the label at that sign, and look for another one.
        if "=" in name:
            raise ValueError(f"the label {name!r} has '=' in its name; remove it")
        pairs.append(("label", f"{name}={value}"))
    return urlencode(pairs)


def text_of(value: object) -> str:
    if isinstance(value, datetime):
        # A naive one is local time, as `datetime.now()` gives it.
        return value.astimezone(UTC).isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
