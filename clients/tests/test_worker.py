"""The worker library, against a real host."""

import asyncio
import contextvars
import functools
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from hosting import ADMITTED, GO, PATIENCE, HostTest, call, in_a_thread, until
from stepwell_client import AsyncClient, StepwellError, TaskFailure, worker
from stepwell_client._worker.answers import Answers
from stepwell_client._worker.outcomes import Outcome

logging.getLogger("stepwell.worker").addHandler(logging.NullHandler())


def echo(input):
    return input


def codes(results):
    return [result["error"] for result in results]


class Blockers:
    """A plain and an async function that run until they are aborted, on their first attempts."""

    def __init__(self):
        self.began, self.aborted = [], []
        self.tasks = {"plain": self.plain, "async": self.awaiting}

    def plain(self, input, task):
        if task.attempt == 1:
            self.began.append(input)
            if task.signal.wait(PATIENCE):
                self.aborted.append(input)
        return task.attempt

    async def awaiting(self, input, task):
        if task.attempt == 1:
            self.began.append(input)
            try:
                await asyncio.sleep(PATIENCE)
            except asyncio.CancelledError:
                # Clean-up may await, and is not cancelled again.
                await asyncio.sleep(0.01)
                self.aborted.append(input)
                raise
        return task.attempt

    def both(self, op, **options):
        return {"op": op, "ops": [call(task, task, **options) for task in self.tasks]}


class FunctionsTest(HostTest):
    def test_plain_and_async_functions_take_one_or_two_parameters(self):
        async def awaiting(input):
            return input

        async def describes(input, task):
            return [task.run, task.attempt, task.signal.is_set()]

        def decorated(function):
            return functools.wraps(function)(lambda *arguments: function(*arguments))

        class Callable:
            async def __call__(self, input, task=None):
                return task.attempt

        tasks = {
            "plain": echo,
            "async": awaiting,
            "describes": describes,
            "decorated": decorated(awaiting),
            "object": Callable(),
            "default": lambda input, factor=3: factor,
            "nothing": lambda input, task: None,
        }
        self.work(tasks)
        value = {"large": 9007199254740993, "text": "é\u2028\0"}
        id = self.start(*[call(task, value) for task in tasks])
        self.assertEqual(self.output(id), [value, value, [id, 1, False], value, 1, 3, None])

    def test_no_more_run_at_once_than_the_concurrency_and_no_more_are_claimed(self):
        running, most, go = set(), [0], threading.Event()

        def hold(number):
            running.add(number)
            most.append(len(running))
            go.wait(PATIENCE)
            running.remove(number)
            return number

        self.work({"hold": hold}, concurrency=3, name="mine")
        id = self.start({"op": "all", "ops": [call("hold", number) for number in range(40)]})
        until(lambda: len(running) == 3)
        (queue,) = self.command("queues")["items"]
        self.assertEqual((queue["claimed"], queue["waiting"], queue["workers"][0]["name"]), (3, 37, "mine"))
        go.set()
        self.assertEqual((self.output(id), max(most)), ([list(range(40))], 3))

    def test_an_error_is_retried_with_the_same_key_and_a_task_failure_is_not(self):
        keys = []

        def flaky(_, task):
            keys.append(task.key)
            if task.attempt == 1:
                raise ValueError("not \ud800 yet")
            if task.attempt == 2:
                raise TaskFailure("busy-now", "later", retry_after_ms=2)
            return task.attempt

        async def declines(_):
            async def inner():
                raise TaskFailure("declined", "no funds", details={"cents": 5})

            async with asyncio.TaskGroup() as group:
                group.create_task(inner())

        self.work({"flaky": flaky, "declines": declines})
        with self.assertLogs("stepwell.worker") as logs:
            id = self.start(call("flaky"), call("declines"), call("flaky", attempts=1))
            output = self.output(id)
        self.assertRegex(logs.output[0], r"(?s)the task 'flaky' .* failed with error: ValueError.*in flaky")
        self.assertEqual(output[:2], [3, {"error": "declined", "message": "no funds"}])
        self.assertEqual((len(set(keys[:3])), len(set(keys))), (1, 2))
        first, second, declined, _ = self.errors(id)
        self.assertEqual((first["code"], first["message"]), ("error", "ValueError: not \\ud800 yet"))
        self.assertIn("in flaky", first["stack"])
        self.assertNotIn("stepwell_client", first["stack"])
        self.assertEqual((second["code"], second["retryable"], second["retry_after_ms"]), ("busy-now", True, 2))
        self.assertEqual((declined["retryable"], declined["details"]), (False, {"cents": 5}))

    def test_the_sdks_failure_keeps_its_delay_which_is_in_seconds(self):
        with mock.patch.object(sys, "path", ["guest-sdk/python", *sys.path]):
            from stepwell import Failure

        def shared(_, task):
            if task.attempt == 1:
                raise Failure("busy-now", "later", retry_after=0.002)

        self.work({"shared": shared})
        with self.assertLogs("stepwell.worker"):
            id = self.start(call("shared"))
            self.output(id)
        self.assertEqual([(error["code"], error["retry_after_ms"]) for error in self.errors(id)], [("busy-now", 2)])

    def test_a_result_that_the_host_cannot_take_fails_for_good_and_spares_its_neighbours(self):
        deep = functools.reduce(lambda inner, _: [inner], range(200), [])
        results = [float("nan"), {1, 2}, "x" * (1 << 20), deep, "é" * ((1 << 19) - 1), *range(20)]
        self.work({"give": results.__getitem__}, concurrency=len(results))
        id = self.start({"op": "all", "ops": [call("give", index) for index in range(len(results)) if index != 4]})
        (output,) = self.output(id)
        self.assertEqual(codes(output[:4]), ["invalid-json", "invalid-json", "too-large", "too-deep"])
        self.assertEqual((output[4:], len(self.errors(id))), (list(range(20)), 4))
        for failure in output[:3]:
            self.assertIn("put_blob", failure["message"])
        # The largest result that fits is too large for the probe's own output, so the journal shows it.
        id = self.start(call("give", 4), GO)
        answer = next(entry for entry in self.client.watch(id) if entry["kind"] == "call.answered")
        self.assertEqual(answer.get("result"), results[4])

    def test_nothing_that_a_function_raises_ends_the_worker_or_keeps_its_place(self):
        class Unprintable(Exception):
            def __str__(self):
                raise ValueError

        errors = [
            SystemExit(3),
            KeyboardInterrupt(),
            asyncio.CancelledError(),
            StopIteration(),
            Unprintable(),
            ValueError("x" * (2 << 20)),
            TaskFailure("odd", "details", details={1j}),
            TaskFailure("odd", "delay", retryable=False, retry_after_ms="soon"),
        ]

        def plain(index):
            raise errors[index]

        async def awaiting(index):
            plain(index)

        async def nested(index):
            await asyncio.gather(awaiting(index))

        self.work({"plain": plain, "async": awaiting, "nested": nested, "echo": echo}, concurrency=1)
        calls = [call(task, index, attempts=1) for task in ["plain", "async"] for index in range(len(errors))]
        id = self.start(*calls, call("nested", 0, attempts=1), call("echo", 7))
        self.assertEqual(self.output(id)[-1], 7)
        expected = (["error"] * 6 + ["odd", "error"]) * 2 + ["error"]
        self.assertEqual([error["code"] for error in self.errors(id)], expected)


class LeasesTest(HostTest):
    def test_heartbeats_go_on_while_functions_block_the_event_loop_and_compute(self):
        async def blocks(_):
            time.sleep(2.5)

        def computes(_):
            deadline = time.monotonic() + 2.5
            while time.monotonic() < deadline:
                pass

        self.work({"blocks": blocks, "computes": computes})
        calls = [call(task, heartbeat_ms=1500, attempts=1) for task in ["blocks", "computes"]]
        self.assertEqual(self.probe({"op": "all", "ops": calls}), [[None, None]])

    def test_a_cancel_and_a_lost_race_abort_the_functions(self):
        blockers = Blockers()
        self.work(blockers.tasks, concurrency=2)
        both = blockers.both("all", heartbeat_ms=900)
        id = self.start({"op": "race", "ops": [GO, both]}, both)
        until(lambda: len(blockers.began) == 2)
        self.client.send(id, "go")
        until(lambda: len(blockers.began) == 4)
        self.client.cancel(id, force=True)
        until(lambda: len(blockers.aborted) == 4)
        self.assertEqual(self.errors(id), [])

    def test_the_timeout_aborts_the_functions_between_two_heartbeats(self):
        blockers = Blockers()
        self.work(blockers.tasks, concurrency=2)
        id = self.start(blockers.both("all", timeout_ms=500, heartbeat_ms=3_600_000))
        # One free place is enough for both second attempts, so the run can end while the other function cleans up.
        until(lambda: len(blockers.aborted) == 2)
        self.assertEqual((self.output(id), sorted(blockers.aborted)), ([[2, 2]], ["async", "plain"]))
        self.assertEqual({error["code"] for error in self.errors(id)}, {"timeout"})

    def test_answers_outlast_a_host_that_is_killed_and_the_outage_is_logged_once(self):
        began, go = [], threading.Event()

        def hold(number, task):
            began.append(number)
            go.wait(PATIENCE)
            return [number, task.attempt]

        self.work({"hold": hold})
        id = self.start({"op": "all", "ops": [call("hold", number) for number in range(3)]}, call("hold", 3))
        until(lambda: len(began) == 3)
        with self.assertLogs("stepwell.worker", "INFO") as logs:
            self.kill()
            go.set()
            until(lambda: logs.records)
            self.serve()
            self.assertEqual(self.output(id), [[[0, 1], [1, 1], [2, 1]], [3, 1]])
        self.assertEqual([record.levelname for record in logs.records], ["WARNING", "INFO"])
        self.assertEqual(len(began), 4)

    def test_a_result_that_an_outage_holds_up_past_the_timeout_still_counts(self):
        began, go = threading.Event(), threading.Event()

        def hold(_, task):
            began.set()
            go.wait(PATIENCE)
            return task.attempt

        self.work({"hold": hold})
        id = self.start(call("hold", timeout_ms=3000, attempts=1))
        began.wait(PATIENCE)
        timed_out_at = time.monotonic() + 3.1
        self.kill()
        go.set()
        until(lambda: time.monotonic() > timed_out_at)
        self.serve()
        self.assertEqual(self.output(id), [1])


class StoppingTest(HostTest):
    def test_a_stop_waits_for_running_tasks_and_interrupts_those_that_outlast_the_grace(self):
        blockers, go = Blockers(), threading.Event()

        def brief(_):
            blockers.began.append("brief")
            return go.wait(PATIENCE)

        one, ended = self.work(blockers.tasks | {"brief": brief}, concurrency=3, grace_ms=1000)
        id = self.start({"op": "all", "ops": [call("brief"), blockers.both("all")]})
        until(lambda: len(blockers.began) == 3)
        one.stop()
        go.set()
        ended.result(PATIENCE)
        self.assertIn("async", blockers.aborted)
        self.work(blockers.tasks)
        self.assertEqual(self.output(id), [[True, [2, 2]]])
        self.assertEqual(
            [(error["code"], error["retryable"]) for error in self.errors(id)], [("interrupted", True)] * 2
        )
        self.assertRaises(RuntimeError, one.run)

    def test_a_function_can_terminate_a_process_that_it_has_forked(self):
        script = (
            "import multiprocessing, stepwell_client\n"
            "def fork(_):\n"
            "    context = multiprocessing.get_context('fork')\n"
            "    began = context.Event()\n"
            "    child = context.Process(target=lambda: (began.set(), context.Event().wait(60)))\n"
            "    child.start(); began.wait(); child.terminate(); child.join()\n"
            "    return child.exitcode\n"
            "stepwell_client.worker(tasks={'fork': fork}, namespace='café').run()"
        )
        variables = os.environ | {"STEPWELL_URL": self.url, "STEPWELL_TOKEN": "sesame"}
        with subprocess.Popen([sys.executable, "-c", script], env=variables) as process:
            try:
                self.assertEqual(self.output(self.start(call("fork"))), [-signal.SIGTERM])
            finally:
                process.kill()

    def test_a_signal_stops_a_worker_s_process_and_a_function_that_hangs_does_not_keep_it(self):
        script = (
            "import sys, time, stepwell_client\n"
            "def hang(_): print('began', flush=True); time.sleep(600)\n"
            "options = {'concurrency': 1, 'grace_ms': int(sys.argv[1]), 'namespace': 'café'}\n"
            "stepwell_client.worker(tasks={'hang': hang}, **options).run()"
        )
        # A second signal ends the grace period.
        for grace_ms, numbers in [("0", [signal.SIGTERM]), ("600000", [signal.SIGINT, signal.SIGTERM])]:
            words = [sys.executable, "-c", script, grace_ms]
            variables = os.environ | {"STEPWELL_URL": self.url, "STEPWELL_TOKEN": "sesame"}
            with subprocess.Popen(words, env=variables, stdout=subprocess.PIPE) as process:
                self.addCleanup(process.kill)
                id = self.start(call("hang", attempts=1))
                self.assertEqual(process.stdout.readline(), b"began\n")
                for number in numbers:
                    process.send_signal(number)
                self.assertEqual(process.wait(PATIENCE), 0)
            self.output(id)
            self.assertEqual([error["code"] for error in self.errors(id)], ["interrupted"])

    def test_the_awaitable_form_shares_its_caller_s_loop_and_context_and_a_cancel_stops_it_gracefully(self):
        tenant = contextvars.ContextVar("tenant")

        async def main():
            began, go = asyncio.Event(), asyncio.Event()

            async def hold(_):
                began.set()
                await go.wait()
                return tenant.get()

            tenant.set("acme")
            one = worker(tasks={"hold": hold}, url=self.url, concurrency=1, **ADMITTED)
            self.assertRaisesRegex(RuntimeError, "run_async", one.run)
            running = asyncio.create_task(one.run_async())
            async with AsyncClient(self.url, **ADMITTED) as client:
                run = await client.start("probe", [call("hold", attempts=1)])
                await began.wait()
                running.cancel()
                await asyncio.sleep(0)
                go.set()
                await asyncio.wait([running])
                return running.cancelled(), (await client.wait(run["id"]))["output"]

        self.assertEqual(asyncio.run(asyncio.wait_for(main(), PATIENCE)), (True, ["acme"]))

    def test_a_refusal_that_no_retry_mends_ends_the_worker(self):
        reader = self.command("token", "create", "reader", "--role", "read")["token"]
        for options, refusal in [
            ({"token": "wrong"}, ("unauthorized", 401)),
            ({"token": reader}, ("forbidden", 403)),
            ({"queue": "no\nname"}, ("invalid-name", 422)),
        ]:
            ended = in_a_thread(worker(tasks={"echo": echo}, url=self.url, **(ADMITTED | options)).run)
            self.assertEqual(self.refusal(ended.result, PATIENCE), refusal)


class HeldRepliesTest(unittest.TestCase):
    """A real host cannot be made to hold a reply, so these races need a mock."""

    def test_a_stop_runs_the_claim_in_flight_and_answers_that_wait_go_together_while_their_tasks_beat(self):
        count, claims, answers, beating, at_once = 20, [], [], set(), []
        terms = {"task": "echo", "run": "a", "attempt": 1, "key": "k", "heartbeat_ms": 300, "timeout_ms": 60_000}

        def reply_to(path, body):
            if "/claim" in path:
                claims.append(body)
                one.stop()
                return {"items": [{"token": str(number), "input": number, **terms} for number in range(count)]}
            if path.endswith("/heartbeat"):
                # Each task's first heartbeat is slow, so that those of the others pile up behind it.
                if path not in beating:
                    at_once.append(len(at_once) + 1 - len(beating))
                    time.sleep(0.05)
                    beating.add(path)
                return {"cancelled": False}
            answers.append([item["result"] for item in body.get("items", [body])])
            until(lambda: len(beating) == count)
            return {"items": [{"error": None}] * len(answers[-1])}

        class Host(BaseHTTPRequestHandler):
            def do_POST(self):
                reply = reply_to(self.path, json.loads(self.rfile.read(int(self.headers["content-length"]))))
                self.send_response_only(200)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        class Server(ThreadingHTTPServer):
            request_queue_size = 100

            def handle_error(self, *_):
                """The worker hangs up on a heartbeat once its task has been answered."""

        host = self.enterContext(Server(("127.0.0.1", 0), Host))
        in_a_thread(host.serve_forever, 0.01)
        self.addCleanup(host.shutdown)
        one = worker(tasks={"echo": echo}, url=f"http://127.0.0.1:{host.server_port}", concurrency=20, name="mine")
        in_a_thread(one.run).result(PATIENCE)
        self.assertEqual(claims, [{"tasks": ["echo"], "limit": 20, "worker": "mine"}])
        self.assertEqual(sorted(sum(answers, [])), list(range(count)))
        self.assertLess(len(answers), count // 2)
        self.assertLess(max(at_once), count // 2)


class UnstoredAnswerTest(unittest.TestCase):
    def tries_of(self, code, status):
        """Gives the path of each request, when the host meets the first try of the answer `bad` with that error."""
        paths = []

        class Link:
            async def post(self, path, body):
                paths.append(path.split("/")[1])
                if len(paths) == 1:
                    others.append(answers.add("good", Outcome(True, b"2")))
                    raise StepwellError(code, "not stored", status)

        async def deliver():
            sender = asyncio.create_task(answers.deliver_for_ever())
            await answers.add("bad", Outcome(True, b"1"))
            await others[0]
            sender.cancel()

        answers, others = Answers(Link()), []
        asyncio.run(asyncio.wait_for(deliver(), PATIENCE))
        return paths

    def test_an_answer_for_a_damaged_run_is_given_up(self):
        for code in ["damaged", "too-new"]:
            with self.assertLogs("stepwell.worker", "ERROR"):
                self.assertEqual(self.tries_of(code, 500), ["bad", "good"])

    def test_an_answer_that_may_yet_be_stored_waits_while_others_go(self):
        self.assertEqual(self.tries_of("unavailable", 503), ["bad", "good", "bad"])


class SettingsTest(unittest.TestCase):
    def test_a_worker_that_could_not_work_is_refused_when_it_is_made(self):
        for error, words, options in [
            (ValueError, "at least one", {"tasks": {}}),
            (TypeError, "must be a function", {"tasks": {"a": 1}}),
            (TypeError, r"must take \(input\)", {"tasks": {"a": lambda: 1}}),
            (TypeError, r"must take \(input\)", {"tasks": {"a": lambda one, two, three: 1}}),
            (ValueError, "concurrency", {"concurrency": 0}),
            (ValueError, "grace_ms", {"grace_ms": -1}),
            (ValueError, "http://", {"url": "127.0.0.1:1"}),
        ]:
            self.assertRaisesRegex(error, words, worker, **({"tasks": {"echo": echo}} | options))
