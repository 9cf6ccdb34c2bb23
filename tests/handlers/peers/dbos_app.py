import asyncio
import http.client
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from bridge import serve
from dbos import DBOS, SetWorkflowID

sqlite3.connect("dbos.sqlite").execute("PRAGMA journal_mode=WAL")
DBOS(
    config={
        "name": "bench",
        "system_database_url": "sqlite:///dbos.sqlite",
        "log_level": "WARNING",
        "notification_listener_polling_interval_sec": 0.001,
    }
)
pool = ThreadPoolExecutor(4)  # Faster than one thread a client, which only fight for SQLite's lock.
local, waiting, handles = threading.local(), {}, {}


@DBOS.step()
def add(total):
    return total + 1


@DBOS.step()
def post(url, value):
    if not hasattr(local, "connection"):
        local.connection = http.client.HTTPConnection(urlsplit(url).netloc)
    local.connection.request("POST", urlsplit(url).path, str(value))
    return local.connection.getresponse().read().decode()


@DBOS.workflow()
def steps_workflow(n):
    total = 0
    for _ in range(n):
        total = add(total)
    return total


@DBOS.workflow()
def effects_workflow(url):
    return [post(url, value) for value in (1, 2, 3)]


@DBOS.workflow()
async def wait_workflow():  # A coroutine, so that a parked run holds no thread.
    waiting.pop(DBOS.workflow_id).set()
    return await DBOS.recv_async("go", timeout_seconds=3600)


async def steps(n):
    return await asyncio.wrap_future(pool.submit(steps_workflow, n))


async def effects(url):
    return await asyncio.wrap_future(pool.submit(effects_workflow, url))


async def park(id):
    began = waiting[id] = asyncio.Event()
    with SetWorkflowID(id):
        handles[id] = await DBOS.start_workflow_async(wait_workflow)
    await began.wait()


async def send(id, payload):
    await DBOS.send_async(id, payload, "go")


async def result(id):
    return await handles.pop(id).get_result()


DBOS.launch()
asyncio.run(serve(7300, steps, effects, park, send, result))
