"""Write a Stepwell handler in Python.

The host records each result, and after a crash or a long wait runs the handler again from the top,
skipping the bodies of finished steps. So handler code must not read what a body wrote to memory:
return it from the step.
"""

from . import http
from ._blob import Blob
from ._blob_streams import BlobData, BlobRange
from ._context import Context, Event, Info
from ._failure import Duration, Failure
from ._handler import Handler, handler
from ._options import CallOptions, ChildOptions, Start
from ._step import Attempt, StepOptions, attempt
from ._webhooks import WebhookReply, WebhookRequest

__all__ = [
    "Attempt",
    "Blob",
    "BlobData",
    "BlobRange",
    "CallOptions",
    "ChildOptions",
    "Context",
    "Duration",
    "Event",
    "Failure",
    "Handler",
    "Info",
    "Start",
    "StepOptions",
    "WebhookReply",
    "WebhookRequest",
    "attempt",
    "handler",
    "http",
]
