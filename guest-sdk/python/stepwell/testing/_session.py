"""One execution of a test. It sends commands to the driver, and has the stubs answer the driver's questions."""

import json
import threading
from collections.abc import Mapping
from typing import Any

from .._failure import Failure
from .._json import encode_for_handler
from ._driver import Driver
from ._stubs import Stubs

__tracebackhide__ = True


class Session:
    def __init__(self, driver: Driver) -> None:
        self.stubs = Stubs()
        self.failures: list[BaseException] = []
        """The first is the test's failure. A stub's is here even if the test catches it."""
        self._driver = driver
        self._lock = threading.RLock()
        self._refusal: str | None = None

    def command(self, command: Mapping[str, Any]) -> Any:
        line = encode_for_handler("a value of the test", command)
        with self._lock:
            if self._refusal:
                raise RuntimeError(self._refusal)
            self._refusal = "a stub cannot call the host, which is waiting for it; make the call in the test"
            try:
                return self._perform(line)
            finally:
                self._refusal = None

    def act(self, **action: Any) -> Any:
        return self.command({"act": action})

    def close(self) -> Any:
        closed = self.command({"close": None}) if self._driver.is_usable else {"problem": None, "notes": []}
        self._refusal = "the test has ended, and its host with it; use the host that each test is given"
        if closed["problem"]:
            self.failures.append(AssertionError(closed["problem"]))
        return closed

    def _perform(self, line: str) -> Any:
        earlier_failures = len(self.failures)
        message = json.loads(self._driver.exchange(line))
        while not ("done" in message or "failed" in message):
            message = json.loads(self._driver.exchange(self._answer(message)))
        if len(self.failures) > earlier_failures:
            raise self.failures[earlier_failures]
        if "done" in message:
            return message["done"]
        failed = message["failed"]
        if failed["code"] is None:
            raise AssertionError(failed["message"])
        raise Failure(failed["code"], failed["message"], details=failed["details"])

    def _answer(self, question: Any) -> str:
        try:
            return encode_for_handler("a stub's answer", {"answer": self.stubs.answer(question)})
        except BaseException as error:
            self.failures.append(error)
            return '"abort"'
