"""The stock generator lives in guest memory, where a body's draws would shift those of handler code."""

import random
from collections.abc import Callable
from typing import Any

from ._wave import current_wave

_host = random.SystemRandom()
_seeded: dict[bool, random.Random] = {}
"""What `seed` has made, for bodies and for handler code. Without one, each draw is the host's."""


def _generator() -> random.Random:
    return _seeded.get(current_wave.get() is None, _host)


def _own() -> random.Random:
    is_handler = current_wave.get() is None
    if is_handler not in _seeded:
        _seeded[is_handler] = random.Random()
    return _seeded[is_handler]


def _seed(a: Any = None, version: int = 2) -> None:
    if a is None:
        _seeded.pop(current_wave.get() is None, None)
    else:
        _own().seed(a, version)


def _forward(name: str, pick: Callable[[], random.Random]) -> Callable[..., Any]:
    return lambda *arguments, **options: getattr(pick(), name)(*arguments, **options)


def install() -> None:
    for name in random.__all__:
        if not isinstance(getattr(random, name), type):
            forward = _forward(name, _own if name.endswith("state") else _generator)
            setattr(random, name, _seed if name == "seed" else forward)
