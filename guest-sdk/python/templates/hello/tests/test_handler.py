"""Unit tests, for `pytest`. The scenarios, for `stepwell test`, run the whole handler on a host."""

import asyncio

from handler import greet


def test_a_greeting_has_the_name() -> None:
    assert asyncio.run(greet("Ada")) == "Hello, Ada!"
