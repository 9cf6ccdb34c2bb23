"""Runs the files and commands of each recipe, and checks what its page promises. scripts/check-packages runs this.

The code is the page's own, but for its two origins, and for the waits of minutes that a test names and shortens.
"""

import gzip
import hashlib
import json
import os
import random
import re
import subprocess
import tempfile
import time
import tomllib
import unittest
from base64 import b64encode
from datetime import datetime
from pathlib import Path

from manual import ROOT, sections
from services import Held, Host, Mock, Postgres, Reply, fetch, kill, until

INSTALLED = Path(os.environ["INSTALLED"])
SIGNING_KEY = "whsec_" + b64encode(bytes(range(32))).decode()
TRIP = {"flight": "SK4035", "hotel": "Bristol", "car": "compact"}
BOOKINGS = ["PUT flights", "PUT hotels", "PUT cars"]
UNDOS = ["DELETE cars", "DELETE hotels", "DELETE flights"]
ATTEMPTS = 5


def signed(id, body, *, age=0, key=SIGNING_KEY):
    """The headers that the standard's own library gives."""
    sent = int(time.time()) - age
    script = """
        const [key, id, sent, body] = process.argv.slice(1);
        console.log(new (require("standardwebhooks").Webhook)(key).sign(id, new Date(sent * 1000), body));
    """
    command = ["node", "--input-type=commonjs", "--eval", script, key, id, str(sent), body]
    signature = subprocess.check_output(command, cwd=INSTALLED, text=True).strip()
    return {"webhook-id": id, "webhook-timestamp": str(sent), "webhook-signature": signature}


def comment(user, text, type="comment.created"):
    return json.dumps({"type": type, "data": {"user": user, "text": text}}, ensure_ascii=False)


def seconds(entry):
    return datetime.fromisoformat(entry["at"]).timestamp()


class Recipes:
    """The tests of one page. They share a host, so each has runs of its own."""

    @classmethod
    def setUpClass(cls):
        cls.sections, cls.saved = sections(ROOT / "docs" / cls.PAGE), {}
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.mock = cls.enterClassContext(Mock())
        cls.postgres = cls.enterClassContext(Postgres())
        cls.host = cls.enterClassContext(Host(cls.folder))
        cls.host.env["DATABASE_URL"] = cls.postgres.url
        (cls.folder / "api-key.txt").write_text(f"{Mock.KEY}\n")
        (cls.folder / "signing-key.txt").write_text(f"{SIGNING_KEY}\n")
        cls.follow("")

    @classmethod
    def blocks(cls, heading):
        for block in cls.sections[heading]:
            text = block.text.replace("https://api.example.com", cls.mock.url)
            yield block._replace(text=text.replace("https://stepwell.example.com", cls.host.url))

    @classmethod
    def follow(cls, heading, shortened=None):
        """Saves a recipe's files and runs its first commands, unless that is done. `shortened` names a constant."""
        files = {block.title: block.text for block in cls.blocks(heading) if block.title}
        if shortened:
            [name] = [name for name, text in files.items() if shortened in text]
            files[name], count = re.subn(rf"(?m)^((?:const )?{shortened}\w* = ).*", cls.second(shortened), files[name])
            assert count == 1
        if cls.saved.get(heading) != files:
            for name, text in files.items():
                (cls.folder / name).parent.mkdir(exist_ok=True)
                (cls.folder / name).write_text(text)
            cls.host.shell(cls.commands(heading)[0])
            cls.saved[heading] = files

    @classmethod
    def commands(cls, heading):
        return [block.text for block in cls.blocks(heading) if block.language == "sh"]

    def hold(self, text, times=1):
        held = Held()
        self.mock.plan(text, *[held] * times)
        self.addCleanup(held.released.set)
        return held

    def test_the_page_has_the_recipes_that_are_tested_and_names_each_file(self):
        headings = ["", "A saga", "Debounce", "A digest", "A fan-out under a rate limit", "A signed webhook"]
        self.assertEqual(list(self.sections), [*headings, "An approval by email", "A database write", "A large file"])
        page = (ROOT / "docs" / self.PAGE).read_text()
        for blocks in self.sections.values():
            for block in blocks:
                self.assertTrue(block.language == "sh" or (block.title and f"`{block.title}`" in page), block)

    # A saga

    def trip_requests(self, run):
        return [f"{request.method} {request.path.split('/')[1]}" for request in self.mock.seen(f"/{run}")]

    def test_saga_books_each_part(self):
        self.follow("A saga")
        self.assertEqual(self.host.outcome("trip-1"), ("completed", "booked"))
        self.assertEqual(self.trip_requests("trip-1"), BOOKINGS)
        self.assertEqual([request.body["choice"] for request in self.mock.seen("/trip-1")], list(TRIP.values()))

    def test_saga_undoes_the_latest_first_and_goes_on_after_a_crash(self):
        self.follow("A saga")
        self.mock.plan("/cars/no-car", Reply(409), Reply(404))
        held = self.hold("DELETE /hotels/no-car")
        self.host.start("trip", "no-car", TRIP)
        held.reached()
        self.host.crash()
        self.assertEqual(self.host.outcome("no-car"), ("failed", "http-409"))
        undos = ["DELETE cars", "DELETE hotels", "DELETE hotels", "DELETE flights"]
        self.assertEqual(self.trip_requests("no-car"), BOOKINGS + undos)

    def test_saga_is_undone_by_a_cancel(self):
        self.follow("A saga")
        self.mock.plan("PUT /hotels/unwanted", Reply(503, {"retry-after": "3600"}))
        self.host.start("trip", "unwanted", TRIP)
        until(lambda: self.host.entries("unwanted", "step.retrying"))
        self.host.api("runs/unwanted/cancel", {})
        self.assertEqual(self.host.outcome("unwanted")[0], "cancelled")
        self.assertEqual(self.trip_requests("unwanted"), BOOKINGS[:2] + UNDOS[1:])

    def test_saga_skips_no_undo_when_it_is_cancelled_while_undoing(self):
        self.follow("A saga")
        self.mock.plan("PUT /cars/undoing", Reply(409))
        held = self.hold("DELETE /cars/undoing")
        self.host.start("trip", "undoing", TRIP)
        held.reached()
        self.host.api("runs/undoing/cancel", {})
        held.released.set()
        self.assertEqual(self.host.outcome("undoing")[0], "cancelled")
        self.assertEqual(self.trip_requests("undoing"), BOOKINGS + UNDOS)

    # These wait out the same back-off, so they share a test.
    def test_a_step_that_must_not_be_lost_blocks_its_run_until_a_resume(self):
        self.follow("A saga")
        self.follow("Debounce", "QUIET")
        self.follow("A digest", "WINDOW")
        self.follow("A database write")
        self.start_worker()
        self.assertEqual(self.host.outcome("credit-1"), ("completed", "credited"))
        self.postgres.query("INSERT INTO accounts VALUES ('outage', 0)")
        self.mock.plan("PUT /cars/stuck", Reply(409))
        for text in ["DELETE /hotels/stuck", "refused-doc", "refused-user"]:
            self.mock.plan(text, *[Reply(400)] * ATTEMPTS)

        self.postgres.order("crash")
        try:
            self.host.start("trip", "stuck", TRIP)
            self.change("refused-doc", 1)
            self.note("refused-user", 1)
            self.host.start("credit", "outage", {"account": "outage", "cents": 7})
            runs = ["stuck", "refused-doc", "digest-refused-user", "outage"]
            self.assertEqual([self.host.outcome(run) for run in runs], [("blocked", "exhausted")] * 4)
        finally:
            self.postgres.order("start")
        self.change("refused-doc", 2)
        self.note("refused-user", 2)
        for run in runs:
            self.host.api(f"runs/{run}/resume", {})

        self.assertEqual(self.host.outcome("stuck"), ("failed", "http-409"))
        self.assertEqual(self.trip_requests("stuck")[3:], [UNDOS[0], *[UNDOS[1]] * (ATTEMPTS + 1), UNDOS[2]])
        self.assertEqual(self.indexed("refused-doc", ATTEMPTS + 2)[ATTEMPTS:], [1, 2])
        self.assertEqual(self.digests("refused-user", ATTEMPTS + 2)[ATTEMPTS:], [[1], [2]])
        self.assertEqual(self.host.outcome("outage"), ("completed", "credited"))
        self.assertEqual(self.balance("outage"), 7)

    # Debounce

    def change(self, document, version):
        payload = {"id": document, "version": version}
        self.host.api(
            f"runs/{document}/events", {"type": "changed", "payload": payload, "start": {"handler": "reindex"}}
        )

    def indexed(self, document, count):
        until(lambda: len(self.mock.seen(document)) >= count)
        return [request.body["version"] for request in self.mock.seen(document)]

    def test_debounce_indexes_the_last_of_a_burst_after_a_quiet_time_and_across_a_crash(self):
        self.follow("Debounce", "QUIET")
        self.assertEqual(until(lambda: self.mock.seen("doc-7"))[0].body, {"id": "doc-7", "title": "Draft"})
        held = self.hold("busy-doc")
        self.change("busy-doc", 1)
        held.reached()
        for version in [2, 3, 4]:
            self.change("busy-doc", version)
        self.host.crash()
        self.assertEqual(self.indexed("busy-doc", 3), [1, 1, 4])
        first, repeated, last = (request.key for request in self.mock.seen("busy-doc"))
        self.assertEqual(first, repeated)
        self.assertNotEqual(first, last)
        changed, started = (self.host.entries("busy-doc", kind)[0] for kind in ["event.received", "step.started"])
        self.assertGreater(seconds(started) - seconds(changed), 0.99)

    def test_debounce_indexes_a_document_that_is_never_quiet(self):
        self.follow("Debounce", "LONGEST")
        until(lambda: self.change("restless-doc", 1) or self.mock.seen("restless-doc"))
        self.assertEqual(self.host.entries("restless-doc", "wait.elapsed"), [])

    # A digest

    def note(self, user, note):
        start = {"handler": "digest", "input": user}
        self.host.api(f"runs/digest-{user}/events", {"type": "note", "payload": note, "start": start})

    def digests(self, user, count):
        text = f"'user': '{user}'"
        until(lambda: len(self.mock.seen(text)) >= count)
        return [request.body["notes"] for request in self.mock.seen(text)]

    def test_digest_has_each_note_once_across_a_crash(self):
        self.follow("A digest", "WINDOW")
        self.assertEqual(self.digests("ada", 1), [["Grace replied"]])
        held = self.hold("popular")
        self.note("popular", "first")
        held.reached()
        for number in range(120):
            self.note("popular", number)
        self.host.crash()
        self.assertEqual(self.digests("popular", 4), [["first"], ["first"], [*range(100)], [*range(100, 120)]])
        keys = [request.key for request in self.mock.seen("popular")]
        self.assertEqual([keys.index(key) for key in keys], [0, 0, 2, 3])
        noted, started = (self.host.entries("digest-popular", kind)[0] for kind in ["event.received", "step.started"])
        self.assertGreater(seconds(started) - seconds(noted), 0.99)

    # A fan-out under a rate limit

    def test_fan_out_shares_its_rate_retries_a_429_and_lists_a_bad_address(self):
        self.follow("A fan-out under a rate limit")
        self.assertEqual(self.host.outcome("issue-1"), ("completed", {"failed": []}))
        self.mock.plan("east-1@", Reply(400))
        self.mock.plan("east-2@", Reply(429, {"retry-after": "1"}))
        lists = {run: [f"{run}-{number}@rate.example" for number in range(10)] for run in ["east", "west"]}
        for run, addresses in lists.items():
            self.host.start("newsletter", run, addresses)
        self.assertEqual(self.host.outcome("east"), ("completed", {"failed": ["east-1@rate.example"]}))
        self.assertEqual(self.host.outcome("west"), ("completed", {"failed": []}))
        sent = [request.body["to"] for request in self.mock.seen("@rate.example")]
        self.assertCountEqual(sent, [*lists["east"], *lists["west"], "east-2@rate.example"])
        # Any eleven attempts span a second, less the 50 ms that a throttle allows itself.
        starts = sorted(seconds(entry) for run in lists for entry in self.host.entries(run, "step.started"))
        self.assertGreater(min(later - earlier for earlier, later in zip(starts, starts[10:], strict=False)), 0.94)

    def test_fan_out_repeats_only_the_open_requests_after_a_crash(self):
        self.follow("A fan-out under a rate limit")
        addresses = [f"{number}@crash.example" for number in range(12)]
        self.mock.plan("@crash.example", *[Reply()] * 3)
        held = self.hold("@crash.example", 5)
        self.host.start("newsletter", "crashed", addresses)
        held.reached(5)
        until(lambda: len(self.host.entries("crashed", "step.completed")) == 3)
        self.host.crash()
        self.assertEqual(self.host.outcome("crashed"), ("completed", {"failed": []}))
        requests = self.mock.seen("@crash.example")
        repeated = [request.body["to"] for request in held.requests]
        self.assertCountEqual([request.body["to"] for request in requests], addresses + repeated)
        self.assertEqual(len({request.key for request in requests}), len(addresses))

    def test_fan_out_stops_at_a_cancel(self):
        self.follow("A fan-out under a rate limit")
        held = self.hold("@cancel.example", 5)
        self.host.start("newsletter", "withdrawn", [f"{number}@cancel.example" for number in range(50)])
        held.reached(5)
        self.host.api("runs/withdrawn/cancel", {})
        held.released.set()
        self.assertEqual(self.host.outcome("withdrawn")[0], "cancelled")
        self.assertEqual(len(self.mock.seen("@cancel.example")), 5)

    # A signed webhook

    def deliver(self, body, headers):
        body = body.encode() if isinstance(body, str) else body
        return fetch("POST", f"{self.host.url}/webhooks/comments", body, headers)[0]

    def test_webhook_takes_each_event_once_across_a_crash(self):
        self.follow("A digest", "WINDOW")
        self.follow("A signed webhook")
        body = comment("bjorn", "Blåbær ☕")
        self.assertEqual(self.deliver(body, signed("first", body)), 204)
        self.host.crash()
        self.assertEqual(self.digests("bjorn", 1)[0], ["Blåbær ☕"])
        until(lambda: self.host.entries("digest-bjorn", "run.continued"))
        self.assertEqual(self.deliver(body, signed("first", body)), 204)

        other = comment("bjorn", "ignored", "comment.deleted")
        self.assertEqual(self.deliver(other, signed("other", other)), 204)
        # While a vendor changes its key, it signs with both.
        body = comment("bjorn", "second")
        headers = signed("second", body)
        headers["webhook-signature"] = f"v1,{b64encode(bytes(32)).decode()} {headers['webhook-signature']}"
        self.assertEqual(self.deliver(body, headers), 204)
        received = [entry["payload"] for entry in self.host.entries("digest-bjorn", "event.received")]
        self.assertEqual(received, ["Blåbær ☕", "second"])

    def test_webhook_refuses_a_forgery_and_stores_nothing(self):
        self.follow("A digest", "WINDOW")
        self.follow("A signed webhook")
        before = self.host.run_count("comments"), self.host.run_count("digest")
        body = comment("victim", "hello")
        good = signed("event", body)
        forgeries = {
            "no headers": (body, {}),
            "another key": (body, signed("event", body, key=b64encode(bytes(32)).decode())),
            "another body": (comment("victim", "altered"), good),
            "a body that is not text": (b"\xff", good),
            "another id": (body, good | {"webhook-id": "other"}),
            "too old": (body, signed("event", body, age=600)),
            "too new": (body, signed("event", body, age=-3600)),
            "no signature": (body, good | {"webhook-signature": ""}),
            "a short signature": (body, good | {"webhook-signature": good["webhook-signature"][:-4]}),
            "a signature that is not ASCII": (body, good | {"webhook-signature": "v1,é".encode()}),
            "a time that is no number": (body, good | {"webhook-timestamp": "nan"}),
            "a huge time": (body, good | {"webhook-timestamp": "9" * 5000}),
        }
        statuses = {name: self.deliver(*request) for name, request in forgeries.items()}
        self.assertEqual(statuses, dict.fromkeys(forgeries, 401))
        self.assertEqual((self.host.run_count("comments"), self.host.run_count("digest")), before)
        self.assertEqual(self.deliver(body, good), 204)

    # An approval by email

    def ask(self, run, question="Refund?", hours=1):
        self.follow("An approval by email")
        self.host.start("approval", run, {"to": f"{run}@example.com", "question": question, "hours": hours})
        return until(lambda: self.mock.seen(f"{run}@example.com"))[0].body["link"]

    def click(self, link, answer):
        # A sandboxed page has the origin `null`.
        headers = {"content-type": "application/x-www-form-urlencoded", "origin": "null"}
        return fetch("POST", link, f"answer={answer}", headers)[0]

    def test_approval_is_given_by_the_form_after_a_crash_and_not_by_a_scanner(self):
        self.follow("An approval by email")
        link = until(lambda: self.mock.seen("run=refund-1"))[0].body["link"]
        before = self.host.run_count("approval-page")
        for method, url in [("HEAD", link), ("GET", link), ("GET", f"{link}&answer=approved"), ("POST", link)]:
            self.assertEqual(fetch(method, url)[0], 200)
        self.assertEqual(fetch("GET", link, "answer=approved")[0], 200)
        self.assertEqual(self.host.entries("refund-1", "event.received"), [])
        self.assertEqual(self.host.run_count("approval-page"), before)

        self.host.crash()
        page = fetch("GET", link)[1]
        self.assertIn('<p>Refund 42 euros?</p><form method="post">', page)
        self.assertEqual(self.click(link, re.search(r'name="answer" value="(\w+)">Approve<', page)[1]), 200)
        self.assertEqual(self.host.outcome("refund-1"), ("completed", "approved"))
        self.assertEqual((self.click(link, "rejected"), fetch("GET", link)[0]), (410, 410))

    def test_approval_keeps_the_first_of_two_clicks(self):
        link = self.ask("twice")
        until(lambda: self.host.entries("twice", "wait.started"))
        self.host.api("runs/twice/pause", {})
        until(lambda: self.host.entries("twice", "run.paused"))
        self.assertEqual([self.click(link, answer) for answer in ["rejected", "rejected", "approved"]], [200, 200, 410])
        self.host.api("runs/twice/resume", {})
        self.assertEqual(self.host.outcome("twice"), ("completed", "rejected"))
        self.assertEqual(len(self.host.entries("twice", "event.received")), 1)

    def test_approval_refuses_a_wrong_or_expired_link_and_shows_its_question_as_text(self):
        link, late = self.ask("guarded", "<script>&"), self.ask("late", hours=0)
        self.assertIn("<p>&lt;script", fetch("GET", link)[1])
        self.assertEqual(self.host.outcome("late"), ("completed", "expired"))
        before = self.host.run_count("approval-page")
        page = link.split("?")[0]
        others = [link.replace("guarded", run) for run in ["nobody", "refund-1", "%00"]]
        for wrong in [late, f"{link}0", page, f"{page}?run=guarded", *others]:
            self.assertEqual((fetch("GET", wrong)[0], self.click(wrong, "approved")), (410, 410), wrong)
        self.assertEqual(self.host.entries("guarded", "event.received"), [])
        self.assertEqual(self.host.run_count("approval-page"), before)

    def test_approval_closes_its_link_at_the_deadline_or_a_failure_whatever_the_run_has_noticed(self):
        # The held email keeps the run from clearing its state, as a pause would.
        held = self.hold("overdue@example.com")
        link = self.ask("overdue", hours=0)
        held.reached()
        self.assertEqual(len(self.host.api("runs/overdue/state")), 1)
        self.assertEqual((fetch("GET", link)[0], self.click(link, "approved")), (410, 410))
        self.assertEqual(self.host.entries("overdue", "event.received"), [])

        self.mock.plan("bounced@example.com", Reply(400))
        link = self.ask("bounced")
        self.assertEqual(self.host.outcome("bounced")[0], "failed")
        self.assertEqual(fetch("GET", link)[0], 410)

    # A database write

    def start_worker(self):
        modules = self.folder / "worker/node_modules"
        if not modules.exists():
            modules.symlink_to(INSTALLED / "node_modules")
        env = self.host.env | {"STEPWELL_URL": self.host.url, "PATH": f"{INSTALLED}/venv/bin:{self.host.env['PATH']}"}
        command = ["bash", "-c", self.commands("A database write")[1]]
        with (self.folder / "worker.log").open("a") as log:
            worker = subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log, start_new_session=True)
        self.addCleanup(kill, worker)
        return worker

    def balance(self, account):
        return int(self.postgres.query(f"SELECT balance FROM accounts WHERE id = '{account}'"))

    def test_database_write_happens_once_when_its_task_is_repeated(self):
        self.follow("A database write")
        worker = self.start_worker()
        self.assertEqual(self.host.outcome("credit-1"), ("completed", "credited"))
        self.assertEqual(self.balance("ada"), 4200)
        # The lock holds the statement back, so that it commits only after its worker has died.
        with self.postgres.holding("SELECT id FROM accounts WHERE id = 'ada' FOR UPDATE"):
            self.host.start("credit", "repeated", {"account": "ada", "cents": 100})
            until(lambda: self.postgres.query("SELECT pid FROM pg_locks WHERE NOT granted"))
            kill(worker)
        until(lambda: self.balance("ada") == 4300)
        self.host.crash()
        self.start_worker()
        self.assertEqual(self.host.outcome("repeated"), ("completed", "credited"))
        self.assertGreater(len(self.host.entries("repeated", "call.started")), 1)
        self.assertEqual(self.balance("ada"), 4300)

    def test_database_write_of_wrong_data_is_not_retried(self):
        self.follow("A database write")
        self.start_worker()
        for run, account, cents in [("no-account", "nobody'; --", 1), ("too-much", "ada", 10**19)]:
            self.host.start("credit", run, {"account": account, "cents": cents})
            self.assertEqual(self.host.outcome(run), ("failed", "bad-credit"))
            # An earlier test's worker may claim an attempt as it dies, so the attempts are not counted.
            retried = [entry["error"]["code"] for entry in self.host.entries(run, "step.retrying")]
            self.assertLessEqual(set(retried), {"interrupted"})

    # A large file

    def test_large_file_passes_whole_through_less_memory_a_broken_download_and_a_crash(self):
        self.mock.plan("GET /exports/orders.csv", Reply(body=b"id,cents\n"))
        self.follow("A large file")
        self.assertEqual(gzip.decompress(self.mock.seen("PUT /archive/orders.csv.gz")[0].body), b"id,cents\n")

        data = random.Random(0).randbytes(34 << 20) + bytes(46 << 20)
        manifest = tomllib.loads((self.folder / "archive/handler.toml").read_text())
        self.assertGreater(len(data), manifest["memory_mib"] << 20)
        self.mock.plan("GET /exports/big", Reply(200, {"content-length": len(data)}, data[: 1 << 20]), Reply(body=data))
        held = self.hold("PUT /archive/big.gz")
        self.host.start("archive", "big", "big")
        held.reached()
        self.host.crash()
        outcome = self.host.outcome("big")
        self.assertEqual([request.method for request in self.mock.seen("/big")], ["GET", "GET", "PUT", "PUT"])
        packed = self.mock.seen("/big")[-1].body
        self.assertEqual(outcome, ("completed", {"bytes": len(data), "compressed": len(packed)}))
        self.assertGreater(len(packed), 32 << 20)
        self.assertEqual(hashlib.sha256(gzip.decompress(packed)).digest(), hashlib.sha256(data).digest())


class TypeScriptTest(Recipes, unittest.TestCase):
    PAGE = "recipes.md"

    @staticmethod
    def second(_):
        return r"\g<1>1000;"


class PythonTest(Recipes, unittest.TestCase):
    PAGE = "recipes-python.md"

    @staticmethod
    def second(constant):
        return r"\g<1>timedelta(seconds=1)" if constant == "WINDOW" else r"\g<1>1"
