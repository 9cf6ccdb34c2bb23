"""The client, against a real host. scripts/check-clients runs this."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from hosting import ADMITTED, GO, HostTest
from stepwell_client import Client


class ClientTest(HostTest):
    def test_a_wait_keeps_its_timeout_while_the_host_is_away(self):
        self.kill()
        with self.assertRaises(TimeoutError) as caught:
            self.client.wait("any", timeout_ms=1)
        self.assertEqual(caught.exception.__cause__.code, "unreachable")
        self.serve()

    def test_a_run_is_started_answered_and_awaited_with_its_id_and_numbers_as_they_were(self):
        client, payload = self.client, {"large": 9007199254740993, "text": "a\u2028b\0"}
        for id in ["a/b?c=%é#", ".."]:
            self.assertEqual(client.start("probe", [GO], id=id, labels={"a": "b"})["labels"], {"a": "b"})
            self.assertRaises(TimeoutError, client.wait, id, timeout_ms=1)
            receipts = [client.send(id, "go", payload, idempotency_key="k") for _ in range(2)]
            self.assertEqual([receipt["accepted"] for receipt in receipts], [True, False])
            self.assertEqual(client.wait(id)["output"], [{"payload": payload}])
        client.send("made", "go", 1, start={"handler": "probe", "input": [GO, {"op": "trap"}]})
        self.assertEqual(client.wait("made")["status"], "blocked")

    def test_a_refusal_has_the_apis_code_and_what_cannot_be_sent_is_refused_here(self):
        self.assertEqual(self.refusal(self.client.get, "nobody"), ("run-not-found", 404))
        self.assertEqual(self.refusal(self.enterContext(Client(self.url)).get, "a"), ("unauthorized", 401))
        self.assertEqual(self.refusal(self.client.start, "probe", [], lables={}), ("invalid-request", 400))
        self.assertRaises(ValueError, self.client.send, "a", "go", float("nan"))

    def test_runs_are_listed_across_pages_and_counted_by_filters(self):
        client, since, labels = self.client, datetime.now(), {"shop": "a&b=c +é", "plan": "pro"}
        ids = [client.start("probe", [], id=f"found %{number}", labels=labels)["id"] for number in range(101)]
        failed = client.wait(client.start("probe", [{"op": "fail"}], labels={"plan": "pro"})["id"])
        found = client.runs(labels=labels, since=since, until=None, retried=False)
        self.assertEqual([run["id"] for run in found], ids[::-1])
        self.assertEqual(client.count_runs(id_prefix="found %", since=date(2020, 1, 1))["total"], 101)
        counts = client.count_runs(ended_since=since.astimezone(timezone(timedelta(hours=9))))
        self.assertEqual(counts["errors"], [{"status": "failed", "code": failed["error"]["code"], "count": 1}])
        self.assertEqual(self.refusal(client.count_runs, sinse="1h"), ("invalid-request", 400))
        self.assertRaises(ValueError, client.count_runs, labels={"a=b": "c"})

    def test_a_run_is_paused_resumed_and_cancelled(self):
        client, id = self.client, self.client.start("probe", [GO])["id"]
        self.assertEqual([client.pause(id, reason="why"), client.pause(id)], [True, False])
        next(entry for entry in client.watch(id) if entry["kind"] == "run.paused")
        client.resume(id, budget={"tokens": 5})
        self.assertTrue(client.cancel(id, force=True))
        run = client.get(id)
        self.assertEqual((run["status"], run["budget"]), ("cancelled", {"tokens": 5}))

    def test_a_call_whose_expect_does_not_hold_changes_nothing(self):
        client, stale, changed = self.client, {"created_at": "2020-01-01T00:00:00Z"}, ("changed", 409)
        run = client.start("probe", [GO, {"op": "step", "fail": 1, "attempts": 1, "on_failure": []}])
        id, same = run["id"], {"created_at": run["created_at"]}
        self.assertEqual(self.refusal(client.send, id, "go", 1, expect=stale), changed)
        for verb in [client.pause, client.cancel]:
            self.assertEqual(self.refusal(verb, id, expect={"status": "blocked"}), changed)
        self.assertTrue(client.pause(id, expect=same))
        next(entry for entry in client.watch(id) if entry["kind"] == "run.paused")
        self.assertEqual(self.refusal(client.resume, id, expect=stale), changed)
        client.resume(id, expect={"status": "paused"})
        client.send(id, "go", 1, expect=same)
        self.assertEqual(client.wait(id)["status"], "failed")
        self.assertEqual(self.refusal(client.retry, id, allow_repeat=True, expect=stale), changed)
        self.assertEqual(client.retry(id, allow_repeat=True, expect={"status": "failed"})["retry_of"], id)

    def test_a_pause_or_a_cancel_that_expects_a_status_is_not_repeated_after_a_lost_reply(self):
        paths = []

        class Silent(BaseHTTPRequestHandler):
            def do_POST(self):
                paths.append(self.path)

        server = self.enterContext(HTTPServer(("127.0.0.1", 0), Silent))
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        lossy = self.enterContext(Client(f"http://127.0.0.1:{server.server_port}"))
        for verb in [lossy.pause, lossy.cancel]:
            self.assertEqual(self.refusal(verb, "a", expect={"status": "waiting"}), ("unreachable", None))
        self.assertEqual(paths, ["/v1/runs/a/pause", "/v1/runs/a/cancel"])

    def test_a_failed_run_is_retried_once_and_a_delayed_one_waits(self):
        client, once = self.client, {"op": "step", "fail": 1, "attempts": 1, "on_failure": []}
        id = client.start("probe", [once], priority=3)["id"]
        self.assertEqual(client.wait(id)["status"], "failed")
        self.assertEqual(self.refusal(client.retry, id), ("at-most-once", 409))
        retry = client.retry(id, allow_repeat=True)
        self.assertEqual((retry["retry_of"], retry["priority"], client.retry(id)["id"]), (id, 3, retry["id"]))
        self.assertEqual(client.wait(retry["id"])["status"], "completed")

        later = client.start("probe", [], start_at=datetime(2999, 1, 1, 9, tzinfo=timezone(timedelta(hours=9))))
        self.assertEqual((later["status"], later["start_at"]), ("pending", "2999-01-01T00:00:00.000Z"))

    def test_a_call_whose_reply_is_lost_or_is_a_proxys_502_is_repeated_and_takes_effect_once(self):
        calls, url = [], self.url

        class Lossy(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                headers = [(name, value.encode("latin-1")) for name, value in self.headers.items()]
                calls.append(httpx.post(url + self.path, content=body, headers=headers))
                if len(calls) % 3 != 1:
                    self.send_response_only(502 if len(calls) % 3 == 2 else calls[-1].status_code)
                    self.end_headers()
                    self.wfile.write(calls[-1].content)

        proxy = self.enterContext(HTTPServer(("127.0.0.1", 0), Lossy))
        threading.Thread(target=proxy.serve_forever).start()
        self.addCleanup(proxy.shutdown)
        lossy = self.enterContext(Client(f"http://127.0.0.1:{proxy.server_port}", **ADMITTED))
        id = lossy.start("probe", [GO, {"op": "take", "type": "more"}])["id"]
        self.assertTrue(lossy.send(id, "more", 1)["accepted"])
        self.client.send(id, "go", 0)
        self.assertEqual((len(calls), self.client.wait(id)["output"][1]), (6, [1]))
        self.assertEqual(len(self.command("runs")["items"]), 1)

    def test_a_stream_and_a_wait_outlast_their_host_with_each_entry_once(self):
        client, seen, threads = self.client, [], self.enterContext(ThreadPoolExecutor())
        id = client.start("probe", [GO, {"op": "step", "emit": ["a\u2028b"], "work_ms": 50}])["id"]
        ended = threads.submit(client.wait, id, timeout_ms=90_000)
        for update in client.watch(id):
            seen.append(update.get("seq") or update["chunk"])
            if update["kind"] == "wait.started":
                self.kill()
                with Client(self.url, retry_ms=0) as hasty:
                    self.assertEqual(self.refusal(hasty.get, id), ("unreachable", None))
                threads.submit(lambda: (self.serve(), client.send(id, "other")))
            if update.get("type") == "other":
                client.send(id, "go")
        self.assertEqual((seen, ended.result()["last_seq"]), ([1, 2, 3, 4, 5, 6, "a\u2028b", 7, 8], 8))
        self.assertEqual(list(client.watch(id, after=8)), [])
