"""Each test fails on the marked line, with the marked text."""

import contextlib

import pytest

from stepwell.testing import with_host

with_probe = with_host(project="../probe.wasm", manifest="../probe.toml")
WAIT = {"op": "wait", "type": "approval", "prompt": "Refund?"}


@with_probe
def test_stuck(host):
    run = host.start([{"op": "child", "handler": "probe", "id": "kid", "input": [WAIT]}])
    run.output()  # here: an event of type "approval", and asks: Refund?


@with_probe
def test_a_request_with_no_stub_which_the_test_ignores(host):
    with contextlib.suppress(AssertionError):
        host.start([{"op": "step", "url": "https://shop.test/a"}])  # here: no stub for POST https://shop.test/a


@with_probe
def test_a_task_with_no_stub(host):
    host.start([{"op": "call", "task": "save"}])  # here: no stub for the task 'save'


@with_probe
def test_an_assertion_in_a_stub(host):
    def save(input, _):
        assert input == 8  # here: assert 7 == 8

    host.stub_task("save", save)
    host.start([{"op": "call", "task": "save", "input": 7}])


@with_probe
def test_pytest_s_own_failure_on_a_run_that_is_blocked(host):
    host.start([{"op": "trap"}])
    pytest.fail("no")  # here: The run "test" is blocked (trap)


@with_probe
def test_a_stub_whose_name_is_misspelt(host):
    host.stub_step("chrage", lambda _: 2)
    run = host.start([{"op": "step", "name": "charge", "value": 1}])
    assert run.output() == [2]  # here: No step named 'chrage' has begun


@with_host(project="../quirks.wasm", crashes=True)
def test_a_crash(host):
    assert host.start("returns-what-a-body-wrote").output()  # here: fails with one after entry 3
