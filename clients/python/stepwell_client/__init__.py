"""Start, signal and watch Stepwell runs, and perform their tasks. Options and replies have the HTTP API's names."""

from ._client import AsyncClient, Client
from ._connection import StepwellError
from ._download import AsyncBlobReader, BlobReader
from ._filter import RunFilter
from ._follow import OutputEvent
from ._types import Blob, Chunk, Failure, Hole, Link, NewRun, Receipt, Reset, Run, RunCounts, RunStatus, Status, Wait
from ._worker import AsyncTask, Task, TaskFailure, Worker, worker

__all__ = [
    "AsyncBlobReader",
    "AsyncClient",
    "AsyncTask",
    "Blob",
    "BlobReader",
    "Chunk",
    "Client",
    "Failure",
    "Hole",
    "Link",
    "NewRun",
    "OutputEvent",
    "Receipt",
    "Reset",
    "Run",
    "RunCounts",
    "RunFilter",
    "RunStatus",
    "Status",
    "StepwellError",
    "Task",
    "TaskFailure",
    "Wait",
    "Worker",
    "worker",
]
