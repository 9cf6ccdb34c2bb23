"""Start, signal and watch Stepwell runs, and perform their tasks. Options and replies have the HTTP API's names."""

from ._client import AsyncClient, Client
from ._connection import StepwellError
from ._download import AsyncBlobReader, BlobRange, BlobReader
from ._filter import RunFilter, Time
from ._follow import LinkUpdate
from ._types import (
    Blob,
    Chunk,
    ExpectedRun,
    Failure,
    Hole,
    Link,
    NewRun,
    Receipt,
    Reset,
    Run,
    RunCounts,
    StartOptions,
    Status,
    StatusUpdate,
    Wait,
)
from ._upload import AsyncBlobData, BlobData
from ._worker import AsyncTask, Task, TaskFailure, Worker, worker

__all__ = [
    "AsyncBlobData",
    "AsyncBlobReader",
    "AsyncClient",
    "AsyncTask",
    "Blob",
    "BlobData",
    "BlobRange",
    "BlobReader",
    "Chunk",
    "Client",
    "ExpectedRun",
    "Failure",
    "Hole",
    "Link",
    "LinkUpdate",
    "NewRun",
    "Receipt",
    "Reset",
    "Run",
    "RunCounts",
    "RunFilter",
    "StartOptions",
    "Status",
    "StatusUpdate",
    "StepwellError",
    "Task",
    "TaskFailure",
    "Time",
    "Wait",
    "Worker",
    "worker",
]
