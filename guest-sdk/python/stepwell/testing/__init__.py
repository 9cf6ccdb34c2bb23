"""Runs a project's handler on the real engine, in virtual time and with no network, for tests in plain Python."""

from ._host import Host, Replayed, Run, Wait
from ._messages import Request, Response
from ._stubs import Attempt, Task
from ._with_host import HostOptions, with_host

__all__ = ["Attempt", "Host", "HostOptions", "Replayed", "Request", "Response", "Run", "Task", "Wait", "with_host"]
