"""What the recipes run against: a real host, a real PostgreSQL, and a mock of the service that they call."""

import json
import os
import random
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

from manual import ROOT

PATIENCE_SECONDS = 120


def until(condition):
    """Waits for the condition to give a true value, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def fetch(method, url, body=None, headers=None):
    """Gives the reply's status and text. It takes no proxy and follows no redirect."""
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=PATIENCE_SECONDS)
    try:
        connection.request(method, url.removeprefix(f"http://{parts.netloc}"), body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def kill(process):
    """Sends SIGKILL to a process that leads a session, and to its children."""
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_port():
    """A port below the range that clients draw from, so that none takes it while the host is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.randrange(10_000, 30_000)))
            return probe.getsockname()[1]


class Host:
    """`stepwell serve` in a folder. Every wake-up is a replay, so a recipe that cannot replay fails."""

    def __init__(self, folder):
        self.folder, self.url = folder, f"http://127.0.0.1:{free_port()}"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("STEPWELL_")}
        self.env["PATH"] = f"{ROOT}/target/release:{self.env['PATH']}"

    def __enter__(self):
        listen = self.url.removeprefix("http://")
        command = ["stepwell", "serve", "--json", "--max-parked", "0", "--listen", listen]
        with (self.folder / "host.log").open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
        assert self.process.stdout.readline(), (self.folder / "host.log").read_text()
        return self

    def __exit__(self, *_):
        kill(self.process)
        self.process.stdout.close()

    def crash(self):
        """Kills the host with SIGKILL, and starts another."""
        self.__exit__()
        self.__enter__()

    def shell(self, script):
        # The first build in Python can take minutes.
        command = ["bash", "-euc", script]
        ran = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=900)
        assert ran.returncode == 0, script + ran.stdout + ran.stderr
        return ran.stdout

    def api(self, path, body=None):
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body))
        status, text = fetch(method, f"{self.url}/v1/{path}", sent)
        assert status < 300, text
        return json.loads(text)

    def start(self, handler, run, input):
        self.api("runs", {"handler": handler, "id": run, "input": input})

    def outcome(self, run):
        """Once the run has ended or is blocked, gives its status, with its error's code or else its output."""
        found = self.api(f"runs/{run}?wait=60s")
        return found["status"], found["error"]["code"] if found["error"] else found["output"]

    def entries(self, run, kind):
        journal = self.api(f"runs/{run}/journal?limit=1000")
        assert journal["next"] is None
        return [entry for entry in journal["items"] if entry["kind"] == kind]

    def run_count(self, handler):
        return self.api(f"run-counts?handler={handler}")["total"]


class Request(NamedTuple):
    method: str
    path: str
    key: str | None
    body: object
    """Parsed, if its type is JSON."""


class Reply(NamedTuple):
    status: int = 200
    headers: dict = {}
    body: bytes = b""


class Held:
    """An answer that waits until the test releases it."""

    def __init__(self):
        self.requests, self.released = [], threading.Event()

    def __call__(self, request):
        self.requests.append(request)
        self.released.wait()
        return Reply()

    def reached(self, count=1):
        until(lambda: len(self.requests) >= count)


class Mock(ThreadingHTTPServer):
    """Records each request that has the API's key, and answers 200 unless `plan` says otherwise."""

    KEY = "open-sesame"
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.url, self.requests, self.plans = f"http://127.0.0.1:{self.server_port}", [], []
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def plan(self, text, *answers):
        """Sets the answers to the next requests whose method, path or JSON has that text."""
        self.plans.append((text, list(answers)))

    def seen(self, text):
        return [request for request in self.requests if mentions(request, text)]

    def answer(self, request):
        with self.lock:
            self.requests.append(request)
            planned = (answers.pop(0) for text, answers in self.plans if answers and mentions(request, text))
            answer = next(planned, Reply())
        return answer(request) if callable(answer) else answer


def mentions(request, text):
    return text in f"{request.method} {request.path} {'' if isinstance(request.body, bytes) else request.body}"


class MockHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        if body and self.headers["content-type"] == "application/json":
            body = json.loads(body)
        request = Request(self.command, self.path, self.headers["idempotency-key"], body)
        is_allowed = self.headers["authorization"] == f"Bearer {Mock.KEY}"
        reply = self.server.answer(request) if is_allowed else Reply(401)
        # The host may have been killed meanwhile.
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"content-length": len(reply.body)} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Postgres:
    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([ROOT / "scripts/postgres"], **pipes)
        self.url = self.process.stdout.readline().strip() + "/postgres"
        assert self.url.startswith("postgres://")
        self.psql = ["psql", self.url, "--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def order(self, word):
        print(word, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline()

    def query(self, sql):
        return subprocess.check_output([*self.psql, "--command", sql], text=True).strip()

    @contextmanager
    def holding(self, sql):
        """Keeps the locks that a query of one row takes."""
        with subprocess.Popen(self.psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as session:
            print(f"BEGIN; {sql};", file=session.stdin, flush=True)
            assert session.stdout.readline()
            yield
