import functools
import json
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from stepwell import Failure
from stepwell.testing import Replayed, Response, with_host

SHOP = "https://shop.test"
PROBE = {"project": "../probe.wasm", "manifest": "../probe.toml"}
with_probe = with_host(**PROBE, crashes=True)


def post(name, value=None, **more):
    return {"op": "step", "name": name, "url": f"{SHOP}/{name}", "value": value, **more}


def wait(type, **more):
    return {"op": "wait", "type": type, **more}


@dataclass
class Input:
    name: str


@pytest.mark.parametrize("name", ["Ada", "Zoë"])
@with_host
def test_the_project_is_the_one_around_the_file_and_fixtures_work(monkeypatch, host, name):
    monkeypatch.chdir("/")
    assert host.start(Input(name)).output() == f"Hello, {name}!"


class TestInUnittest(unittest.TestCase):
    @with_host
    def test_a_method(self, host):
        host.stub_step("greet", lambda attempt: f"{attempt.run} {attempt.number}")
        self.assertEqual([host.start().output(), host.start().output()], ["test 1", "test-2 1"])

    @with_host
    @mock.patch("os.getlogin", return_value="Ada")
    def test_a_patch_below(self, getlogin, host):
        self.assertEqual(host.start(Input(getlogin())).output(), "Hello, Ada!")

    @mock.patch("os.getlogin", return_value="Ada")
    @with_host
    def test_a_patch_above(self, host, getlogin):
        self.assertEqual(host.start(Input(getlogin())).output(), "Hello, Ada!")


@with_probe
def test_time_passes_only_when_the_test_says_so(host):
    run = host.start([wait("late", timeout_ms=86_400_000, prompt="Now?"), wait("go")])
    host.skip(timedelta(hours=23))
    (late,) = run.waits()
    assert (late.type, late.prompt, late.deadline) == ("late", "Now?", datetime(2030, 1, 2, tzinfo=UTC))
    host.skip(3600)
    assert run.status() == "waiting"
    run.send("go", 2**63, wait=2)
    assert run.output() == [None, {"payload": 2**63}]
    with pytest.raises(Failure, match="run-ended"):
        run.send("go")


@with_probe
def test_a_stub_is_called_once_for_each_attempt_whatever_crashes(host):
    seen = []

    async def charge(attempt):
        seen.append(attempt.key)
        if attempt.number < 3:
            raise Failure("busy", "try again", retry_after=3600)
        return Input("charged")

    host.stub_step("charge", charge)
    host.stub_task("save", lambda input, task: input + task.attempt, after=60)
    run = host.start([post("charge"), {"op": "call", "task": "save", "input": 7}])
    host.skip(timedelta(minutes=119))
    assert len(seen) == 2
    host.skip(duration=90)
    assert [each.kind for each in run.waits()] == ["call"]
    assert run.output() == [{"name": "charged"}, 8]
    assert seen == seen[:1] * 3


@with_probe
def test_requests_are_answered_by_the_latest_stub_that_matches_and_kept(host):
    def pay(_):
        if len(host.requests) == 1:
            raise ConnectionResetError
        return Response(503) if len(host.requests) == 2 else Response(body="paid")

    host.stub_http(f"{SHOP}/*", lambda request: Response(json=request.json))
    host.stub_http(f"post {SHOP}/pay", pay)
    host.stub_http(f"GET {SHOP}/pay", pytest.fail)
    run = host.start([post("pay", 5, headers={"Authorization": "{{secret:shop}}"}), post("a")])
    assert run.output() == ["paid", "null"]
    assert [request.text for request in host.requests] == ["5", "5", "5", "null"]
    assert host.requests[0].headers["authorization"] == "test-shop"


@with_probe
def test_asks_get_replies_and_refusals(host):
    run = host.start([{"op": "on_ask", "type": "q"}, {"op": "state", "key": "k", "value": 1}, wait("end")])
    with pytest.raises(Failure, match=r"^no: "):
        run.ask("q", {"refuse": "no"})
    slow = {"ops": [wait("go")]}
    with pytest.raises(Failure, match=r"^timeout: "):
        run.ask("q", slow, idempotency_key="slow", timeout=60)
    run.send("go", 1)
    assert run.ask("q", slow, idempotency_key="slow")["results"] == [{"payload": 1}]
    assert run.state() == {"k": 1}


@with_probe
def test_a_webhook_handler_replies_and_starts_a_run(host):
    send = {
        "op": "send",
        "run": "ada",
        "type": "hi",
        "payload": 1,
        "start": {"handler": "probe", "input": [wait("hi")]},
    }
    response = host.webhook(query={"ops": json.dumps([send])}, json={"a": "é"})
    request = response.json["request"]
    assert (response.status, request["method"], json.loads(request["body"])) == (200, "POST", {"a": "é"})
    assert request["headers"]["content-type"] == "application/json"
    assert host.run("ada").output() == [{"payload": 1}]


@with_probe
def test_chunks_messages_and_usage_can_be_read_and_a_budget_raised(host):
    talk = {"op": "step", "emit": ["a", "b"], "usage": {"tokens": 3}}
    run = host.start([talk, {"op": "publish", "topic": "t", "payload": 1}, wait("go")], budget={"tokens": 2})
    assert run.status() == "paused"
    run.resume(budget={"tokens": 100})
    assert (run.chunks(), run.usage(), run.messages()) == (["a", "b"], {"tokens": 3}, [{"topic": "t", "payload": 1}])
    run.cancel(force=True)
    with pytest.raises(Failure, match=r"^cancelled: "):
        run.output()


@with_probe
def test_blobs_go_in_and_come_out(host):
    blob = host.put_blob(b"\0\xff", type="image/png")
    copy = host.get_blob(host.start([{"op": "put-blob", "blob": blob, "type": "image/png"}]).output()[0])
    assert (copy.body, copy.headers) == (b"\0\xff", {"content-type": "image/png"})


@with_host(**PROBE, env="staging", handlers=["."], throttles={"slow": {"rate": "1/h"}})
def test_settings_other_handlers_and_throttles_apply(host):
    assert host.start().output() == ["staging"]
    assert host.start(handler="my café").output() == "Hello, world!"
    assert host.start([{"op": "step", "throttle": "slow"}] * 2).waits()[0].kind == "throttle"


@with_probe
def test_an_export_is_replayed(host):
    assert host.replay("../past.tar.gz") == Replayed(["old"], None)


@with_host(**PROBE, config={"ops": json.dumps([wait("go")])})
def test_an_export_that_does_not_fit_fails(host):
    with pytest.raises(AssertionError, match="does not fit"):
        host.replay("../past.tar.gz")


def test_tests_that_overlap_have_hosts_of_their_own():
    together = threading.Barrier(3)

    @with_host(**PROBE)
    def play(value, host):
        host.stub_step("meet", lambda _: (together.wait(), value)[1])
        assert host.start([post("meet")]).output() == [value]

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(play, range(3)))


def test_mistakes_in_a_test_are_named():
    def fails(stub, text):
        @with_probe
        def test(host):
            host.stub_http(f"{SHOP}/a", lambda _: stub(host))
            host.start([post("a")])

        with pytest.raises((TypeError, RuntimeError), match=text):
            test()

    async def asynchronous(host):
        pass

    def generator(host):
        yield

    @functools.wraps(lambda host: None)
    async def wrapper(host):
        pass

    fails(lambda _: "text", "no Response")
    fails(lambda host: host.skip(1), "a stub cannot call the host")
    with pytest.raises(TypeError, match="no option `crash`"):
        with_host(crash=True)
    with pytest.raises(TypeError, match=r"`config\['n'\]` is no string"):
        with_host(config={"n": 3})
    for lazy in [asynchronous, generator, wrapper, mock.patch("os.getlogin")(generator)]:
        with pytest.raises(TypeError, match="plain `def`"):
            with_host(lazy)
    kept = []
    with_probe(lambda host: kept.append(host))()
    with pytest.raises(RuntimeError, match="the test has ended"):
        kept[0].skip(1)
