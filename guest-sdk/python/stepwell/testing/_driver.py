"""The `stepwell` process that runs a test's host.

One serves many tests in turn, since loading a handler takes longer than most tests do. It also ends if this process is
killed, because its standard input then closes.
"""

import atexit
import contextlib
import os
import subprocess
from collections.abc import Iterator

__tracebackhide__ = True

_PROTOCOL = "1"

_idle: list["Driver"] = []


class Driver:
    def __init__(self) -> None:
        binary = os.environ.get("STEPWELL_BINARY") or "stepwell"
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen([binary, "__drive", _PROTOCOL], stdin=pipe, stdout=pipe)
        except OSError as error:
            remedy = "put `stepwell` on the PATH, or set STEPWELL_BINARY to its path"
            raise RuntimeError(f"cannot run {binary}: {error.strerror}; {remedy}") from None
        self.is_usable = True
        """It is false once an exchange has been cut short, since the next line could then be a stale one."""

    @classmethod
    @contextlib.contextmanager
    def borrow(cls) -> Iterator["Driver"]:
        """Tests that overlap each get a process of their own."""
        try:
            driver = _idle.pop()
        except IndexError:
            driver = cls()
        try:
            yield driver
        finally:
            if driver.is_usable:
                _idle.append(driver)
            else:
                driver.end()

    def exchange(self, line: str) -> str:
        assert self._process.stdin
        assert self._process.stdout
        self.is_usable = False
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()
        answer = self._process.stdout.readline()
        if not answer:
            raise RuntimeError("the `stepwell` process has ended; its standard error has the cause")
        self.is_usable = True
        return answer.decode()

    def end(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()


@atexit.register
def _end_idle_drivers() -> None:
    while _idle:
        _idle.pop().end()


# A forked process must not talk through its parent's pipes.
os.register_at_fork(after_in_child=_idle.clear)
