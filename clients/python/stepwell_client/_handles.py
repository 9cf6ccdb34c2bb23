from typing import Any, TypedDict

Blob = TypedDict("Blob", {"$blob": str, "bytes": int, "type": str})


class ClaimedTask(TypedDict):
    token: str
    task: str
    input: Any
    run: str
    attempt: int
    key: str
    heartbeat_ms: int
    timeout_ms: int
