"""Makes the libraries' usual calls during the build, against canned replies.

Libraries import modules and build schemas on first use. Every run starts from the build's snapshot, so each would pay
for that again, unless the build has been the first.
"""

import asyncio
import heapq
import importlib.util
import logging
import sys
import warnings
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context
from types import SimpleNamespace
from typing import Any

from .._bodies import Owner, Thread, current_owner, current_thread
from .._loop import Loop
from .._turns import Turns
from . import connections, transports

# Each imported module, and the module of `rehearsals` that has its `SCENES`.
_LIBRARIES = {
    "pydantic_core": "native",
    "jiter": "native",
    "anyio": "anyio",
    "httpx": "httpx",
    "httpx2": "httpx",
    "urllib.request": "urllib",
    "urllib3": "urllib",
    "requests": "urllib",
    "openai": "openai",
    "anthropic": "anthropic",
    "pydantic_ai": "pydantic_ai",
    "pydantic_ai.models.openai": "pydantic_ai",
    "pydantic_ai.models.anthropic": "pydantic_ai",
    "stepwell.pydantic_ai": "durable_agent",
}
# A scene takes a few hundred rounds. With a version that it does not fit, it might never end.
_MOST_ROUNDS = 10_000

_rehearsed: set[str] = set()
mishaps: list[str] = []
"""The scenes that went wrong. That costs runs time, but it is no reason to fail a build."""


def rehearse_new_libraries() -> None:
    _import_what_runs_would()
    for library, script in _LIBRARIES.items():
        if library in sys.modules and library not in _rehearsed:
            _rehearsed.add(library)
            with _stage(), _noting_mishap(library):
                for scene in importlib.import_module(f"{__package__}.rehearsals.{script}").SCENES[library]:
                    with _noting_mishap(f"{library}, {scene}"):
                        Context().run(_perform, scene)


def _import_what_runs_would() -> None:
    names = [name for name in ("pydantic_core", "jiter") if importlib.util.find_spec(name)]
    # `Agent("openai:MODEL")` imports the vendor's module only when it needs the model.
    models = {vendor: f"pydantic_ai.models.{vendor}" for vendor in ("openai", "anthropic")}
    if "pydantic_ai" in sys.modules and not sys.modules.keys() & models.values():
        names += [model for vendor, model in models.items() if importlib.util.find_spec(vendor)]
    for name in names:
        with _noting_mishap(name):
            importlib.import_module(name)


@contextmanager
def _noting_mishap(place: str) -> Iterator[None]:
    try:
        yield
    except (Exception, asyncio.CancelledError) as error:
        mishaps.append(f"{place}: {error!r}")


@contextmanager
def _stage() -> Iterator[None]:
    """Keeps requests from the host, and the libraries' logs and warnings from the user."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        for module in (connections, transports):
            stack.callback(vars(module).update, Exchange=vars(module)["Exchange"])
            vars(module)["Exchange"] = _CannedExchange
        stack.callback(asyncio.events._set_running_loop, None)
        yield


def _perform(scene: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """A loop of its own keeps a scene's tasks, and all that libraries store for a loop, from any run."""
    loop = _Loop()  # type: ignore[abstract]
    asyncio.events._set_running_loop(loop)
    _Turns(loop).perform(scene)


class _Loop(Loop):
    def time(self) -> float:
        return 0


class _Turns(Turns):
    """It has no host, and skips ahead to the next timer."""

    edition = 2

    def perform(self, scene: Callable[[], Coroutine[Any, Any, None]]) -> None:
        attempt: Any = SimpleNamespace(operation=1)
        owner = self._open[1] = Owner(self)
        owner.attempt, self.open_bodies = attempt, 1
        current_owner.set(owner)
        current_thread.set(Thread(scene))
        task = self._loop.create_task(scene())
        try:
            while not task.done():
                self.poll()
                self._run_ready()
        finally:
            self._end(owner)
            self._close()
        task.result()

    def consult_host(self) -> None:
        pass

    def _move_to(self, operation: int) -> None:
        pass

    def poll(self) -> None:
        self._round += 1
        if self._round > _MOST_ROUNDS:
            raise RuntimeError("the scene does not end")
        if self._timers and not self.ready:
            self.ready.append(heapq.heappop(self._timers))


class _CannedExchange:
    def __init__(self, url: str, *, blocks: bool = False) -> None:
        self._url = url
        self.authority = url.split("/")[2]

    async def send(self, method: str, headers: Iterable[tuple[str, bytes]], body: bytes, **options: Any) -> None:
        from .rehearsals.replies import reply

        self.status, content_type, self._chunks = reply(self._url, body)
        self.headers = [("content-type", content_type.encode()), ("retry-after-ms", b"1"), ("set-cookie", b"a=b")]

    async def chunk(self, timeout: float | None = None) -> bytes | None:
        return self._chunks.pop(0) if self._chunks else None

    def close(self) -> None:
        pass
