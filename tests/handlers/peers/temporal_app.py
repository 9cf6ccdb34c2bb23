import asyncio
from datetime import timedelta
from uuid import uuid4

import aiohttp
from bridge import serve
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


def step(function, *args):
    return workflow.execute_local_activity(function, args=args, start_to_close_timeout=timedelta(seconds=60))


@activity.defn
async def add(total):
    return total + 1


@activity.defn
async def post(url, value):
    async with aiohttp.request("POST", url, data=str(value), connector=pool) as reply:
        return await reply.text()


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, n):
        total = 0
        for _ in range(n):
            total = await step(add, total)
        return total


@workflow.defn
class Effects:
    @workflow.run
    async def run(self, url):
        return [await step(post, url, value) for value in (1, 2, 3)]


@workflow.defn
class Wait:
    payload = None

    @workflow.run
    async def run(self):
        await workflow.wait_condition(lambda: self.payload is not None)
        return self.payload

    @workflow.signal
    def go(self, payload):
        self.payload = payload

    @workflow.query
    def parked(self):  # Answered only once the run has reached its wait.
        return True


async def steps(n):
    return await client.execute_workflow(Steps.run, n, id=str(uuid4()), task_queue="bench", request_eager_start=True)


async def effects(url):
    return await client.execute_workflow(
        Effects.run, url, id=str(uuid4()), task_queue="bench", request_eager_start=True
    )


async def park(id):
    handle = await client.start_workflow(Wait.run, id=id, task_queue="bench", request_eager_start=True)
    await handle.query(Wait.parked)


async def send(id, payload):
    await client.get_workflow_handle(id).signal(Wait.go, payload)


async def result(id):
    return await client.get_workflow_handle(id).result()


async def main():
    global client, pool
    client, pool = await Client.connect("127.0.0.1:7233"), aiohttp.TCPConnector()
    async with Worker(
        client,
        task_queue="bench",
        workflows=[Steps, Effects, Wait],
        activities=[add, post],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        await serve(7400, steps, effects, park, send, result)


asyncio.run(main())
