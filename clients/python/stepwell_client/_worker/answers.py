"""Delivers outcomes to the host."""

import asyncio
import json
from collections import deque
from typing import NamedTuple

from .._connection import Backoff, StepwellError, segment
from . import outcomes
from .link import Link, is_passing, is_unauthorised, log
from .outcomes import Outcome

_BATCH_BYTES = 256 << 10
_BATCH_ITEMS = 1000
# The host has ended such a task by itself, and wants no answer.
_CLOSED = {"task-closed", "task-not-found", "run-not-found"}
# These faults of a run do not pass, so its answer is given up.
_LASTING = {"damaged", "too-new"}
# The wait before an answer that the host has failed to store is sent again.
_PASSING_DELAY = 1.0


class _Answer(NamedTuple):
    token: str
    outcome: Outcome
    settled: asyncio.Future[None]
    """Is done once the host has the answer, and is cancelled if the task no longer wants it sent."""

    def settle(self) -> None:
        if not self.settled.done():
            self.settled.set_result(None)

    def as_item(self) -> bytes:
        key = b"result" if self.outcome.is_result else b"error"
        return b'{"token":%s,"%s":%s}' % (json.dumps(self.token).encode(), key, self.outcome.json)


class Answers:
    """One request is in flight at a time, and the answers that come meanwhile share the next."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: deque[_Answer] = deque()
        self._has_news = asyncio.Event()

    def add(self, token: str, outcome: Outcome) -> asyncio.Future[None]:
        answer = _Answer(token, outcome, asyncio.get_running_loop().create_future())
        self._queue(answer)
        return answer.settled

    def _queue(self, answer: _Answer) -> None:
        self._waiting.append(answer)
        self._has_news.set()

    async def deliver_for_ever(self) -> None:
        backoff = Backoff()
        while True:
            if not (batch := self._take_batch()):
                self._has_news.clear()
                await self._has_news.wait()
                continue
            try:
                await self._send(batch)
                backoff = Backoff()
            except StepwellError as error:
                if not is_passing(error):
                    raise
                self._waiting.extend(batch)
                await asyncio.sleep(backoff.after(error))

    def _take_batch(self) -> list[_Answer]:
        batch: list[_Answer] = []
        size = 0
        while self._waiting and len(batch) < _BATCH_ITEMS:
            answer = self._waiting[0]
            if not answer.settled.done():
                size += len(answer.token) + len(answer.outcome.json)
                if batch and size > _BATCH_BYTES:
                    break
                batch.append(answer)
            self._waiting.popleft()
        return batch

    async def _send(self, batch: list[_Answer]) -> None:
        """What a batch leaves unsettled goes alone, since the status of that reply says whether to try again."""
        if len(batch) > 1:
            await self._send_together(batch)
        unstored = []
        for answer in batch:
            try:
                if not answer.settled.done():
                    await self._send_alone(answer.token, answer.outcome)
                    answer.settle()
            except StepwellError as error:
                # Unlike a proxy's 5xx, the host's own may concern one run.
                if error.code == "unreachable" or (error.status or 0) < 500:
                    raise
                unstored.append(answer)
        # They wait outside the queue, so that one run's trouble delays no other answer.
        for answer in unstored:
            asyncio.get_running_loop().call_later(_PASSING_DELAY, self._queue, answer)

    async def _send_together(self, batch: list[_Answer]) -> None:
        try:
            reply = await self._link.post("tasks/answers", b'{"items":[%s]}' % b",".join(map(_Answer.as_item, batch)))
        except StepwellError as error:
            if is_passing(error) or is_unauthorised(error):
                raise
            return
        for answer, item in zip(batch, reply["items"], strict=True):
            if item["error"] is None or item["error"]["code"] in _CLOSED:
                answer.settle()

    async def _send_alone(self, token: str, outcome: Outcome, is_substitute: bool = False) -> None:
        verb, body = ("complete", b'{"result":%s}' % outcome.json) if outcome.is_result else ("fail", outcome.json)
        try:
            await self._link.post(f"tasks/{segment(token)}/{verb}", body)
        except StepwellError as error:
            if error.code in _LASTING:
                log.error("the host has refused a task's answer, so its lease will lapse: %s", error)
                return
            if is_passing(error) or is_unauthorised(error):
                raise
            if error.code in _CLOSED:
                return
            if is_substitute:
                log.error("the host has refused a task's failure, so its lease will lapse: %s", error)
                return
            what = "result" if outcome.is_result else "failure"
            code = "too-large" if error.status == 413 else error.code
            await self._send_alone(
                token, outcomes.failed(code, f"the task's {what} was refused: {error.message}"), True
            )
