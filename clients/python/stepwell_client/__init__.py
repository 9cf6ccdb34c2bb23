"""Start, signal and watch Stepwell runs, and perform their tasks. Options and replies have the HTTP API's names."""

from ._client import AsyncClient, Client
from ._connection import StepwellError
from ._download import AsyncBlobReader, BlobReader
from ._filter import RunFilter
from ._types import Blob, Failure, NewRun, Receipt, Run, RunCounts, Status, Wait
from ._worker import AsyncTask, Task, TaskFailure, Worker, worker

__all__ = [
    "AsyncBlobReader",
    "AsyncClient",
    "AsyncTask",
    "Blob",
    "BlobReader",
    "Client",
    "Failure",
    "NewRun",
    "Receipt",
    "Run",
    "RunCounts",
    "RunFilter",
    "Status",
    "StepwellError",
    "Task",
    "TaskFailure",
    "Wait",
    "Worker",
    "worker",
]
