"""The shapes of the HTTP API. Later releases add keys. Times are RFC 3339."""

from typing import Any, Literal, NotRequired, TypedDict

Status = Literal["pending", "running", "waiting", "paused", "blocked", "completed", "failed", "cancelled"]


class Failure(TypedDict):
    code: str
    message: str
    retryable: bool
    details: NotRequired[Any]
    stack: NotRequired[str]


class Wait(TypedDict):
    operation: int
    kind: str
    name: str
    type: NotRequired[str | None]
    prompt: NotRequired[Any]
    deadline: NotRequired[str | None]


class Run(TypedDict):
    id: str
    handler: str
    version: int
    status: Status
    input: Any
    output: Any
    error: Failure | None
    waiting_on: list[Wait]
    usage: dict[str, float]
    budget: dict[str, float]
    labels: dict[str, str]
    message: str | None
    parent: str | None
    last_seq: int
    created_at: str
    ended_at: str | None


class Receipt(TypedDict):
    """`accepted` is false if the host already had an event with the key that you gave."""

    id: str
    accepted: bool


class StartOptions(TypedDict, total=False):
    version: int
    labels: dict[str, str]
    budget: dict[str, float]
    concurrency_key: str
    concurrency_limit: int
    on_busy: Literal["queue", "reject"]


class NewRun(StartOptions):
    handler: str
    input: NotRequired[Any]
