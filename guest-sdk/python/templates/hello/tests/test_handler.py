"""Tests for `pytest`. One that takes a host runs the handler on the real engine, in virtual time."""

import asyncio

from handler import greet

from stepwell.testing import Host, with_host


def test_a_greeting_has_the_name() -> None:
    assert asyncio.run(greet("Ada")) == "Hello, Ada!"


@with_host(crashes=True)
def test_it_greets_by_name_wherever_the_host_crashes(host: Host) -> None:
    run = host.start({"name": "Ada"})
    assert run.status() == "waiting"
    host.skip(0.1)
    assert run.output() == "Hello, Ada!"
