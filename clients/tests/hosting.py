"""A real host for each test, with the probe deployed."""

import json
import os
import subprocess
import tempfile
import threading
import time
import unittest
from concurrent.futures import Future
from pathlib import Path

from stepwell_client import Client, StepwellError, worker

BINARY, PROBE = (Path(path).absolute() for path in ["target/release/stepwell", "target/handlers/probe-rust.wasm"])
# The suite keeps its compiled code here, so these hosts need not compile it again.
CACHE = Path(os.environ.get("CARGO_TARGET_DIR", "target"), "tmp/compiled").absolute()
GO = {"op": "wait", "type": "go"}
ADMITTED = {"token": "sesame", "namespace": "café"}
# No test waits this long unless it fails.
PATIENCE = 60


def call(task, input=None, **options):
    return {"op": "call", "task": task, "input": input, "delay_ms": 1, **options}


def in_a_thread(function, *arguments):
    ended = Future()

    def main():
        try:
            ended.set_result(function(*arguments))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=main, daemon=True).start()
    return ended


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return found


class HostTest(unittest.TestCase):
    flags = ()

    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        CACHE.mkdir(parents=True, exist_ok=True)
        Path(self.folder, ".stepwell").mkdir()
        Path(self.folder, ".stepwell/cache").symlink_to(CACHE)
        self.url, self.workers = "http://127.0.0.1:0", []
        self.serve()
        self.addCleanup(self.end)
        self.command("deploy", PROBE, "--name", "probe", "--edition", "2", "--allow-queue", "default")
        self.client = self.enterContext(Client(self.url, **ADMITTED))

    def serve(self):
        words = [BINARY, "serve", "--json", "--token", "sesame", "--listen", self.url.removeprefix("http://")]
        words += self.flags
        self.host = subprocess.Popen(words, cwd=self.folder, env={"STEPWELL_LOG": "error"}, stdout=subprocess.PIPE)
        self.url = json.loads(self.host.stdout.readline())["url"]

    def kill(self):
        self.host.kill()
        self.host.communicate()

    def end(self):
        """The host's end spares each worker the wait for its last claim."""
        for one, _ in self.workers:
            one.stop()
        self.kill()
        for _, ended in self.workers:
            ended.result(PATIENCE)

    def command(self, *words, namespace="café"):
        words = [BINARY, *words, "--namespace", namespace, "--json"]
        ran = subprocess.run(words, cwd=self.folder, env={}, capture_output=True)
        self.assertEqual(ran.returncode, 0, ran.stderr)
        return json.loads(ran.stdout)

    def refusal(self, call, *arguments, **options):
        with self.assertRaises(StepwellError) as caught:
            call(*arguments, **options)
        return caught.exception.code, caught.exception.status

    def work(self, tasks, **options):
        """Runs a worker until the test ends. Returns it, and a future for its end."""
        one = worker(tasks=tasks, url=self.url, **(ADMITTED | options))
        self.workers.append((one, in_a_thread(one.run)))
        return self.workers[-1]

    def start(self, *ops):
        return self.client.start("probe", ops)["id"]

    def output(self, id):
        run = self.client.wait(id, timeout_ms=PATIENCE * 1000)
        self.assertEqual(run["status"], "completed", run["error"])
        return run["output"]

    def probe(self, *ops):
        return self.output(self.start(*ops))

    def errors(self, id):
        """The failure of each attempt of a run that has ended."""
        answers = [entry for entry in self.client.watch(id) if entry["kind"] == "call.answered"]
        return [answer["error"] for answer in answers if answer.get("error")]

    def happens(self, event):
        self.assertTrue(event.wait(PATIENCE))
