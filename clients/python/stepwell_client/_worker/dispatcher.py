"""Claims tasks, and keeps each one's lease until the host has its answer."""

import asyncio
import functools
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .._connection import Backoff, StepwellError, segment
from .._types import Task as ClaimedTask
from . import outcomes
from .answers import Answers
from .functions import Functions
from .link import Link, is_passing, is_unauthorised, log

# A stop waits for the claim that is in flight, so this is short.
_CLAIM_WAIT = "2s"
_MOST_PER_CLAIM = 1000
# After the grace period, the last answers get this long to reach the host.
_LAST_ANSWERS_SECONDS = 5.0
# A function that runs on for this long after its abort is reported.
_ABORT_SECONDS = 5.0
# A heartbeat that hangs is given up for the next one, but never sooner than this.
_SHORTEST_BEAT_TIMEOUT_SECONDS = 2.0
# Tasks that were claimed together beat together. httpx slows down with the square of its open requests, so hundreds of
# heartbeats at once would all be late.
_BEATS_IN_FLIGHT = 6


@dataclass(frozen=True)
class Settings:
    queue: str
    name: str
    concurrency: int
    grace_ms: int


class Dispatcher:
    """It is made and used on one event loop, which runs no code of the user's."""

    def __init__(self, settings: Settings, link: Link, functions: Functions) -> None:
        self._settings, self._link, self._functions = settings, link, functions
        self._answers = Answers(link)
        self._beats = asyncio.Semaphore(_BEATS_IN_FLIGHT)
        self._group = asyncio.TaskGroup()
        self._held: set[asyncio.Task[None]] = set()
        """One for each place that is taken."""
        self._has_news = asyncio.Event()
        self._is_stopping = asyncio.Event()
        self._grace_is_over: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def stop(self, *, at_once: bool = False) -> None:
        self._is_stopping.set()
        self._has_news.set()
        asyncio.get_running_loop().call_later(0 if at_once else self._settings.grace_ms / 1000, self._end_grace)

    def _end_grace(self) -> None:
        if not self._grace_is_over.done():
            self._grace_is_over.set_result(None)

    async def run(self) -> None:
        """Returns after a stop. A refusal that no retry can mend aborts every function, and is raised."""
        try:
            async with self._group:
                delivering = self._group.create_task(self._answers.deliver_for_ever())
                await self._claim_until_stopped()
                await self._drain()
                delivering.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _claim_until_stopped(self) -> None:
        settings, backoff = self._settings, Backoff()
        path = f"queues/{segment(settings.queue)}/claim?wait={_CLAIM_WAIT}"
        while not self._is_stopping.is_set():
            if not (free := settings.concurrency - len(self._held)):
                self._has_news.clear()
                await self._has_news.wait()
                continue
            claim = {"tasks": self._functions.names, "limit": min(free, _MOST_PER_CLAIM), "worker": settings.name}
            try:
                reply = await self._link.post(path, claim)
            except StepwellError as error:
                if not is_passing(error):
                    raise
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_stopping.wait(), backoff.after(error))
                continue
            backoff = Backoff()
            for claimed in reply["items"]:
                held = self._group.create_task(self._hold(claimed))
                self._held.add(held)
                held.add_done_callback(self._free)

    def _free(self, held: asyncio.Task[None]) -> None:
        self._held.remove(held)
        self._has_news.set()

    async def _drain(self) -> None:
        if self._held:
            log.warning("the worker is stopping, and waits up to %d ms for its running tasks", self._settings.grace_ms)
        while self._held and not self._grace_is_over.done():
            await _first(self._grace_is_over, next(iter(self._held)))
        if self._held:
            _, left = await asyncio.wait(self._held, timeout=_LAST_ANSWERS_SECONDS)
            if left:
                log.warning(
                    "the worker stops with %d answers undelivered, so those tasks' leases will lapse", len(left)
                )
            for held in left:
                held.cancel()

    async def _hold(self, claimed: ClaimedTask) -> None:
        """A function that ignores its abort keeps its place, since it still uses what `concurrency` protects."""
        execution = self._functions.start(claimed)
        ended = asyncio.wrap_future(execution.outcome)
        closed = self._group.create_task(self._keep_lease(claimed))
        try:
            await _first(ended, closed, self._grace_is_over, timeout=claimed["timeout_ms"] / 1000)
            if not ended.done():
                execution.abort()
            if not ended.done() and not self._grace_is_over.done():
                # The task is closed, or the host is about to fail it for its timeout.
                closed.cancel()
            elif not closed.done():
                if ended.done() and not ended.result().is_result:
                    failure = outcomes.in_words(ended.result())
                    log.warning("the task %r of the run %r failed with %s", claimed["task"], claimed["run"], failure)
                settled = self._answers.add(
                    claimed["token"], ended.result() if ended.done() else outcomes.interrupted()
                )
                await _first(settled, closed)
                settled.cancel()
                closed.cancel()
            if not ended.done():
                message = "the task %r of the run %r ignores its signal, and keeps its place until it returns"
                complain = functools.partial(log.warning, message, claimed["task"], claimed["run"])
                complaint = asyncio.get_running_loop().call_later(_ABORT_SECONDS, complain)
                await _first(ended, self._grace_is_over)
                complaint.cancel()
        finally:
            closed.cancel()
            if not ended.done():
                execution.abort()
                ended.cancel()

    async def _keep_lease(self, claimed: ClaimedTask) -> None:
        """Returns once the task is closed. After an outage, the host may take a result even past the timeout."""
        loop = asyncio.get_running_loop()
        path, interval = f"tasks/{segment(claimed['token'])}/heartbeat", claimed["heartbeat_ms"] / 3000
        due = loop.time() + interval
        while True:
            await asyncio.sleep(due - loop.time())
            due = loop.time() + interval
            if await self._is_closed(path, max(interval, _SHORTEST_BEAT_TIMEOUT_SECONDS)):
                return

    async def _is_closed(self, path: str, seconds: float) -> bool:
        try:
            async with self._beats, asyncio.timeout(seconds):
                return bool((await self._link.post(path, {}))["cancelled"])
        except TimeoutError:
            return False
        except StepwellError as error:
            if is_unauthorised(error):
                raise
            return error.code == "task-not-found"


async def _first(*futures: asyncio.Future[Any], timeout: float | None = None) -> None:
    await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
