"""Start, signal and watch Stepwell runs. Options and replies have the names of the HTTP API."""

from ._client import Client
from ._connection import StepwellError
from ._types import Failure, NewRun, Receipt, Run, Status, Wait

__all__ = ["Client", "Failure", "NewRun", "Receipt", "Run", "Status", "StepwellError", "Wait"]
