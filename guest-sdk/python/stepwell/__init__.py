"""Write a Stepwell handler in Python.

The host records each result, and after a crash or a long wait runs the handler again from the top,
skipping the bodies of finished steps. So handler code must not read what a body wrote to memory:
return it from the step.
"""

from . import http
from ._context import Context, Event, Info, race
from ._failure import Failure
from ._handler import handler
from ._step import Attempt, attempt

__all__ = ["Attempt", "Context", "Event", "Failure", "Info", "attempt", "handler", "http", "race"]
