"""`AsyncClient` shares its logic with `Client`, so these tests are about its own I/O."""

import asyncio

from hosting import ADMITTED, GO, PATIENCE, HostTest
from stepwell_client import AsyncClient, Client, StepwellError


def calls_of(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


class AsyncClientTest(HostTest):
    def perform(self, scene):
        async def main():
            async with asyncio.timeout(PATIENCE), AsyncClient(self.url, **ADMITTED) as client:
                await scene(client)

        asyncio.run(main())

    def test_it_has_every_call_of_the_blocking_client(self):
        self.assertEqual(calls_of(AsyncClient) - {"aclose"}, calls_of(Client) - {"close"})

        async def scene(client):
            ids = [run["id"] for run in await asyncio.gather(*(client.start("probe", [GO]) for _ in range(2)))]
            with self.assertRaises(TimeoutError):
                await client.wait(ids[0], timeout_ms=1)
            self.assertTrue(await client.pause(ids[0]))
            async for entry in client.watch(ids[0]):
                if entry["kind"] == "run.paused":
                    await client.resume(ids[0])
                    await client.send(ids[0], "go", 7)
            self.assertEqual((await client.get(ids[0]))["output"], [{"payload": 7}])
            self.assertTrue(await client.cancel(ids[1], force=True))
            with self.assertRaises(StepwellError) as caught:
                await client.get("nobody")
            self.assertEqual((caught.exception.code, caught.exception.status), ("run-not-found", 404))

        self.perform(scene)

    def test_a_stream_and_a_wait_outlast_their_host_and_leave_the_event_loop_free(self):
        async def scene(client):
            async def restart():
                await asyncio.to_thread(self.serve)
                await client.send("a", "go")

            await client.start("probe", [GO], id="a")
            seen = []
            async with asyncio.TaskGroup() as group:
                ended = group.create_task(client.wait("a"))
                async for entry in client.watch("a"):
                    seen.append(entry["seq"])
                    if entry["kind"] == "wait.started":
                        self.kill()
                        group.create_task(restart())
            self.assertEqual(seen, list(range(1, ended.result()["last_seq"] + 1)))

        self.perform(scene)
