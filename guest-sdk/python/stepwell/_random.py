"""Keeps two of each generator that lives in guest memory, where a body's draws would shift those of handler code."""

import functools
import random
import uuid
from collections.abc import Callable
from typing import Any

from ._bodies import current_owner

# Even this generator has a state, since `gauss` draws two numbers at a time.
_host = {True: random.SystemRandom(), False: random.SystemRandom()}
_seeded: dict[bool, random.Random] = {}
"""What `seed` has made, for bodies and for handler code. Without one, each draw is the host's."""

# Each function of `uuid` that remembers a time or a random number, and the globals that hold those.
_UUID_STATE = {
    "getnode": ["_node"],
    "uuid1": ["_last_timestamp"],
    "uuid6": ["_last_timestamp_v6"],
    "uuid7": ["_last_timestamp_v7", "_last_counter_v7"],
}


def _generator() -> random.Random:
    is_handler = current_owner.get() is None
    return _seeded.get(is_handler, _host[is_handler])


def _own() -> random.Random:
    is_handler = current_owner.get() is None
    if is_handler not in _seeded:
        _seeded[is_handler] = random.Random()
    return _seeded[is_handler]


def _seed(a: Any = None, version: int = 2) -> None:
    if a is None:
        _seeded.pop(current_owner.get() is None, None)
    else:
        _own().seed(a, version)


def _forward(name: str, pick: Callable[[], random.Random]) -> Callable[..., Any]:
    return lambda *arguments, **options: getattr(pick(), name)(*arguments, **options)


def _with_own_state_for_bodies(stock: Callable[..., Any], names: list[str]) -> Callable[..., Any]:
    module = vars(uuid)
    set_aside = {name: module[name] for name in names}

    def swap() -> None:
        for name in names:
            module[name], set_aside[name] = set_aside[name], module[name]

    @functools.wraps(stock)
    def call(*arguments: Any, **options: Any) -> Any:
        if current_owner.get() is None:
            return stock(*arguments, **options)
        swap()
        try:
            return stock(*arguments, **options)
        finally:
            swap()

    return call


def install() -> None:
    for name, state in _UUID_STATE.items():
        setattr(uuid, name, _with_own_state_for_bodies(getattr(uuid, name), state))
    for name in random.__all__:
        if not isinstance(getattr(random, name), type):
            forward = _forward(name, _own if name.endswith("state") else _generator)
            setattr(random, name, _seed if name == "seed" else forward)
