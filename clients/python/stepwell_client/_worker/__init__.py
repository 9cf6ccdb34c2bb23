"""The worker library.

Claims, heartbeats and answers have a thread and an event loop of their own, in `dispatcher`. So they go on whatever the
user's functions do. Those run on the caller's event loop if they are async, and otherwise in threads.
"""

from .lifecycle import Worker, worker
from .outcomes import TaskFailure
from .task import AsyncTask, Task

__all__ = ["AsyncTask", "Task", "TaskFailure", "Worker", "worker"]
