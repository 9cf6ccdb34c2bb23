"""Says which modules are adapted, and holds the small adapters."""

import asyncio
import importlib
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from types import GenericAlias
from typing import Any, get_args

from .._blocking import block, watch_locks
from .._bodies import current_owner
from . import connections, openssl, refusals, transports
from .hooks import Adapter, Hooks

_NO_MCP = (
    "`MCPToolset` does not work in a handler, because its client needs native packages such as cryptography; "
    "reach the server from a worker, with `ctx.call` in a tool that has `durable=False`"
)


def install() -> None:
    sys.modules["_ssl"] = openssl
    sys.meta_path.insert(0, Hooks(_adapter_for))
    # These offer HTTPS only if `ssl` could be imported when they were.
    for name in ("http.client", "urllib.request"):
        if name in sys.modules:
            importlib.reload(sys.modules[name])
    watch_locks()
    vars(time)["sleep"] = _Sleep(time.sleep)


def _adapter_for(name: str) -> Adapter | None:
    # Its own error would say to install a package that is there. The framework also tries this import during a run.
    if name == "pydantic_ai.mcp":
        raise ImportError(_NO_MCP, name=name)
    return _ADAPTERS.get(name) or _GENERATED_ADAPTERS.get(name.partition(".")[2])


class _Sleep:
    """Synchronous clients sleep between retries. Unlike a function, this does not become a method in a class."""

    def __init__(self, stock: Callable[[float], None]) -> None:
        self._stock = stock
        self.__name__ = self.__qualname__ = "sleep"

    def __call__(self, seconds: float, /) -> None:
        owner = current_owner.get()
        if owner is None or owner.bodies.edition == 1 or not seconds > 0:
            self._stock(seconds)
        else:
            block(owner.bodies, asyncio.get_running_loop().create_future(), seconds)


def _adapt_anyio(to_thread: Any) -> None:
    async def run_sync(
        func: Callable[..., Any],
        *args: Any,
        abandon_on_cancel: bool = False,
        cancellable: bool | None = None,
        limiter: Any = None,
    ) -> Any:
        anyio = sys.modules["anyio"]
        await anyio.lowlevel.checkpoint_if_cancelled()
        async with limiter or nullcontext():
            with anyio.CancelScope(shield=not (abandon_on_cancel or cancellable)):
                return await asyncio.to_thread(func, *args)

    to_thread.run_sync = run_sync


def _adapt_generated_client(module: Any) -> None:
    for name in ("SyncAPIClient", "AsyncAPIClient"):
        if hasattr(client := getattr(module, name, None), "request"):
            refusals.let_through(client, "request")
    # Its finalizer starts a task. That could happen in handler code, which a replay would not repeat.
    if "__del__" in getattr(wrapper := getattr(module, "AsyncHttpxClientWrapper", None), "__dict__", ()):
        delattr(wrapper, "__del__")


class _Union(GenericAlias):
    """`typing.get_args` reads it as it does a union, and it takes attributes."""

    __getattribute__ = object.__getattribute__


def _adapt_generated_models(module: Any) -> None:
    """Older versions, such as openai 1, cache a result in an attribute of a union, which Python 3.14 refuses."""
    stock = module._build_discriminated_union_meta
    if "__discriminator__" not in stock.__code__.co_names:
        return
    # Each entry holds its union, so that no other can get the same id.
    stand_ins: dict[int, tuple[Any, _Union]] = {}

    def build(*, union: Any, **options: Any) -> Any:
        _, stand_in = stand_ins.setdefault(id(union), (union, _Union(object, get_args(union))))
        return stock(union=stand_in, **options)

    module._build_discriminated_union_meta = build


# The SDKs of OpenAI, Anthropic and many others come from one generator, and have these modules.
_GENERATED_ADAPTERS: dict[str, Adapter] = {"_base_client": _adapt_generated_client, "_models": _adapt_generated_models}
_ADAPTERS: dict[str, Adapter] = {
    "anyio.to_thread": _adapt_anyio,
    "http.client": connections.adapt_http_client,
    "httpx": transports.adapt,
    "httpx2": transports.adapt,
    "requests.adapters": connections.adapt_requests,
    "urllib.request": connections.adapt_urllib,
    "urllib3.connection": connections.adapt_urllib3,
    "urllib3.util.wait": connections.adapt_urllib3_wait,
}
