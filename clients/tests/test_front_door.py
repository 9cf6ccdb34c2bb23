"""Asks, state and links, with both clients."""

import asyncio
import pickle
from unittest import mock

import httpx
from hosting import ADMITTED, GO, PATIENCE, HostTest, in_a_thread, until
from stepwell_client import AsyncClient, StepwellError

LISTEN = {"op": "on_ask", "type": "add"}
STREAMS = {"op": "step", "emit": ["a", "b"], "work_ms": 200_000, "delay_ms": 1}
ACROSS_A_CRASH = ["chunk 1 a", "chunk 1 b", "hole 1 crash", "reset 2", "chunk 2 a", "chunk 2 b"]


def briefly(event):
    return " ".join(str(event[field]) for field in ["kind", "attempt", "chunk", "cause"] if field in event)


class FrontDoorTest(HostTest):
    # Nothing is served at the public address, so a client must read its links at its own.
    flags = ("--public-url", "http://public.invalid/flows")

    def replies(self):
        """Returns a list that gains each reply's status, and the last part of its path."""
        seen = []
        hooks = self.client._connection.http.event_hooks["response"]
        hooks.append(lambda reply: seen.append((reply.status_code, reply.url.path.rpartition("/")[2])))
        return seen

    def restart(self):
        self.kill()
        self.serve()

    def test_an_ask_starts_its_run_and_gives_the_reply_or_the_handler_s_refusal(self):
        client = self.client
        start = {"handler": "probe", "input": [{"op": "state", "key": "plan", "value": "pro"}, LISTEN, GO]}
        replies = [client.ask("cart/1", "add", 7, start=start, idempotency_key="k") for _ in range(2)]
        self.assertEqual(replies, [{"payload": 7, "count": 1, "results": []}] * 2)
        for id, wanted in [("cart/1", ("sold-out", 422, True)), ("nobody", ("run-not-found", 404, False))]:
            with self.assertRaises(StepwellError) as caught:
                client.ask(id, "add", {"refuse": "sold-out"})
            self.assertEqual((caught.exception.code, caught.exception.status, caught.exception.refused), wanted)
        self.assertEqual(client.state("cart/1"), {"plan": "pro"})
        self.assertRegex(client.create_link("cart/1", ttl_ms=1000)["url"], "^http://public.invalid/flows/links/")

    def test_a_refusal_keeps_its_details_also_in_another_process(self):
        problem = {"id": "2", "code": "sold-out", "detail": "no", "details": {"left": 0}}
        reply = httpx.Response(422, json=problem, headers={"content-type": "application/problem+json"})
        with mock.patch("httpx.Client.send", return_value=reply), self.assertRaises(StepwellError) as caught:
            self.client.ask("a", "add")
        copy = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((copy.refused, copy.details), (True, {"left": 0}))

    def test_an_ask_waits_on_through_202s_and_a_crash_and_is_sent_once(self):
        id, replies = self.start(GO, LISTEN, GO), self.replies()
        with mock.patch("stepwell_client._calls.LONGEST_WAIT", 0.01):
            reply = in_a_thread(self.client.ask, id, "add")
            until(lambda: replies.count((202, "ask")) >= 2)
            self.restart()
            self.client.send(id, "go")
            self.assertEqual([reply.result(PATIENCE)["count"], self.client.ask(id, "add")["count"]], [1, 2])
        self.assertRaises(TimeoutError, self.client.ask, id, "unheard", timeout_ms=1)

    def test_follow_and_watch_give_each_event_once_across_a_sigkill_in_mid_stream(self):
        chunks = [words for words in ACROSS_A_CRASH if words.startswith("chunk")]
        for read, wanted in [(self.client.follow, ACROSS_A_CRASH), (self.client.watch, chunks)]:
            id, seen = self.start(STREAMS), []
            for event in read(id):
                if event["kind"] in {"chunk", "hole", "reset"}:
                    seen.append(briefly(event))
                    if seen[-1] == "chunk 1 b" and seen.count("chunk 1 b") == 1:
                        self.restart()
                    elif seen[-1] == "chunk 2 b":
                        self.client.cancel(id, force=True)
            self.assertEqual(seen, wanted)

    def test_follow_renews_a_link_that_expires_and_repeats_neither_a_chunk_nor_the_status(self):
        id = self.start({"op": "step", "emit": ["a"]}, GO, {"op": "step", "emit": ["b"]})
        until(lambda: self.client.get(id)["status"] == "waiting")
        replies, seen = self.replies(), []

        def collect():
            for event in self.client.follow(id, ttl_ms=300):
                seen.append(event.get("chunk") or event["status"])

        ended = in_a_thread(collect)
        until(lambda: len(seen) >= 2 and replies.count((201, "links")) >= 3)
        self.assertEqual(seen, ["a", "waiting"])
        self.client.send(id, "go")
        ended.result(PATIENCE)
        self.assertEqual(([word for word in seen if len(word) == 1], seen[-1]), (["a", "b"], "completed"))

    def test_the_async_client_asks_and_follows_across_a_sigkill(self):
        async def main():
            async with asyncio.timeout(PATIENCE), AsyncClient(self.url, **ADMITTED) as client:
                start = {"handler": "probe", "input": [LISTEN, STREAMS]}
                self.assertEqual((await client.ask("a", "add", start=start))["count"], 1)
                self.assertEqual(await client.state("a"), {})
                seen = []
                async for event in client.follow("a"):
                    if event["kind"] != "status":
                        seen.append(briefly(event))
                        if seen == ACROSS_A_CRASH[:2]:
                            await asyncio.to_thread(self.restart)
                        elif seen[-1] == "chunk 2 b":
                            await client.cancel("a", force=True)
                self.assertEqual((seen, event["status"]), (ACROSS_A_CRASH, "cancelled"))

        asyncio.run(main())
