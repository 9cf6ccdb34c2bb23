"""Runs a project's handler on the real engine, in virtual time and with no network, for tests in plain Python."""

from ._host import Host, Replayed, Run, Wait
from ._messages import Request, Response
from ._stubs import Attempt
from ._with_host import with_host

__all__ = ["Attempt", "Host", "Replayed", "Request", "Response", "Run", "Wait", "with_host"]
