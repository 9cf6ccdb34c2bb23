"""Edition 1's policy: handler code waits until every body of a wave has ended, and nothing of them is left behind."""

import asyncio

from ._bindings import native, wire
from ._bodies import Bodies, Body, Owner, Thread, complete, current_owner, current_thread
from ._errors import from_body


class Wave(Bodies):
    takes_turns = False

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self._owner = self.running = Owner(self)
        self._ended: list[tuple[int, str | wire.Failure]] = []

    def run(self, attempts: list[tuple[native.Attempt, Body]]) -> None:
        for attempt, body in attempts:
            self._extra = attempt.extra
            context = body.context.copy()
            context.run(current_owner.set, self._owner)
            context.run(current_thread.set, Thread(body.function))
            context.run(self._loop.create_task, self._attempt(attempt, body))
        self.open_bodies = len(attempts)
        self._run_ready()
        while self.open_bodies:
            self.consult_host()
            self.poll()
            self._run_ready()
        # The host takes all that follows the last `complete` for handler code.
        for task in list(self._owner.tasks):
            task.cancel()
        self._wind_down()
        self._owner.tasks.clear()
        self.running = None
        del self._owner
        self.consult_host()

    async def _attempt(self, attempt: native.Attempt, body: Body) -> None:
        try:
            self._ended.append((attempt.operation, await body.call(attempt)))
        except BaseException as error:
            self._ended.append((attempt.operation, from_body(error, self.edition)))
        self.open_bodies -= 1

    def consult_host(self) -> None:
        for operation, outcome in self._ended:
            complete(operation, outcome)
        self._ended.clear()

    def run_handle(self, handle: asyncio.Handle) -> None:
        if not handle.cancelled():
            handle._run()

    def enter(self, owner: Owner) -> None:
        """The host does not tell the bodies of a wave apart."""

    def wait_in_place(self, request: native.Request) -> bool:
        return not self._ended and self._has_nothing_else() and bool(native.poll([request], None))

    def _break_deadlock(self) -> bool:
        for task in list(self._owner.tasks):
            task.cancel("a step's body waits for handler code, which never runs during a wave")
        return True
