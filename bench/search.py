"""Filters and counts among a million runs, which SQL has copied from one real run."""

import asyncio
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import closing

from host import Host, percentiles, postgres, serving, timed

RUNS = 1_000_000
DAY_MS = 86_400_000
# Each is a first page of 100. The runs span 30 days.
QUERIES = {
    "no filter": "",
    "status": "status=failed",
    "a status that no run has": "status=paused",
    "a handler that has no run": "handler=nobody",
    "a version of old runs": "version=1",
    "a version that has no run": "version=9",
    "error code": "error_code=http-503",
    "a common label": "label=region=eu",
    "a label that no run has": "label=region=mars",
    "a common and a rare label": "label=region=eu&label=customer=4",
    "two common labels": "label=region=eu&label=plan=free",
    "labels of 50% and 10% that never coincide": "label=region=eu&label=tier=gold",
    "labels of 50% and 50% that rarely coincide": "label=region=eu&label=plan=pro",
    "a label and a status that never coincide": "label=region=us&status=failed",
    "since": "since=2h",
    "since, with no match": "since=tomorrow",
    "an old range": "since=29d&until=28d",
    "until, with no match": "until=2020-01-01",
    "ended since": "ended_since=1m",
    "ended since, with no match": "ended_since=tomorrow",
    "ended in an old range": "ended_since=28d&ended_until=27d",
    "failed last night": "status=failed&ended_since=16h&ended_until=4h",
    "a prefix of every run": "id_prefix=run-",
    "a prefix of the older half": "id_prefix=run-old-",
    "a prefix of a few runs": "id_prefix=run-old-4242",
    "a prefix of no run": "id_prefix=nothing",
    "retried": "retried=true",
    "not retried": "retried=false",
    "failed and not retried": "status=failed&retried=false",
    "open": "ended=false",
    "ended": "ended=true",
    "open, of a handler and a version": "ended=false&handler=steps&version=1",
    "open, of a version that has no run": "ended=false&handler=steps&version=9",
    "a queue": "queue=mail",
    "a queue that has no task": "queue=nothing",
    "a throttle": "throttle=api",
    "a throttle that has no attempt": "throttle=nothing",
}
COUNTS = {
    "every run": "",
    "what ended last night": "ended_since=16h&ended_until=4h",
    "failed runs": "status=failed",
    "open runs": "ended=false",
    "the runs at a queue": "queue=mail",
    "the runs at a throttle": "throttle=api",
}
HISTORIES = {"24 hours": "since=24h", "all 30 days": "since=31d"}


def fill(now_ms: int) -> str:
    """Of the runs, 2% have failed, all but the oldest 50 of those are retried, 2% wait, and 10% took a day.

    A tenth of those that wait have a task on a queue, and another tenth an attempt at a throttle. No worker
    claims a task, so any bytes will do as its input.
    """
    gap = 30 * DAY_MS // RUNS
    return f"""
        CREATE TEMPORARY TABLE made AS
            WITH RECURSIVE numbers(n) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n < {RUNS})
            SELECT n, {now_ms - 30 * DAY_MS} + n * {gap} AS began, ({now_ms - 30 * DAY_MS} + n * {gap}) << 20 AS run,
                   CASE n % 50 WHEN 0 THEN 'failed' WHEN 1 THEN 'waiting' ELSE 'completed' END AS state FROM numbers;
        INSERT INTO journal SELECT made.run, last_seq, entries FROM made CROSS JOIN journal;
        INSERT INTO runs (key, namespace, id, handler, version, status, ended, generation, revision, token, last_seq,
                          created_at, updated_at, unread_events, unread_bytes, error_code, replay_from, host,
                          retried_as)
            SELECT run, 'default',
                   CASE WHEN n <= {RUNS // 2} THEN 'run-old-' ELSE 'run-new-' END || (n * 7919 % 1000003),
                   'steps', CASE WHEN n <= {RUNS // 2} THEN 1 ELSE 2 END, state,
                   CASE state WHEN 'waiting' THEN 0 ELSE 1 END, 1, 1, 1, (SELECT max(last_seq) FROM runs), began,
                   began + CASE WHEN n % 10 = 3 AND began < {now_ms - DAY_MS} THEN {DAY_MS} ELSE 20 END, 0, 0,
                   CASE WHEN state = 'failed' THEN 'http-' || (500 + n / 50 % 5) END, 1, 0,
                   CASE WHEN state = 'failed' AND n > 2500 THEN 'again' END FROM made;
        INSERT INTO labels SELECT run, 'region', CASE n % 2 WHEN 0 THEN 'eu' ELSE 'us' END FROM made;
        INSERT INTO labels SELECT run, 'plan', CASE WHEN n % 2 = 1 OR n % 20000 = 0 THEN 'pro' ELSE 'free' END
            FROM made;
        INSERT INTO labels SELECT run, 'customer', CAST(n % 2000 AS text) FROM made WHERE n % 4 = 0;
        INSERT INTO labels SELECT run, 'tier', 'gold' FROM made WHERE n % 10 = 5;
        INSERT INTO tasks (run, operation, attempt, namespace, queue, name, state, queued_at, heartbeat_ms, timeout_ms,
                           priority, throttled, idempotency_key, input)
            SELECT run, 1, 1, 'default', 'mail', 'send', 0, began, 1, 1, 0, 0, 'key',
                   (SELECT entries FROM journal LIMIT 1) FROM made WHERE n % 500 = 1;
        INSERT INTO tickets (run, operation, namespace, throttle, throttle_key, state, taker, priority, queued_at,
                             granted_at, misses, yields_until)
            SELECT run, 1, 'default', 'api', '', 0, 0, 0, began, 0, 0, 0 FROM made WHERE n % 500 = 51;
    """


async def measure(host: Host, execute: Callable[[str], object]) -> str:
    await host.deploy("steps", "bench-steps-rust")
    await host.complete("steps", 0)
    await host.kill()
    execute(fill(int(time.time() * 1000)))
    await host.launch()
    figures = []
    for name, query in QUERIES.items():
        runs = (await host.call("GET", f"/v1/runs?{query}"))["items"]
        if damaged := [run for run in runs if run["error"]]:
            raise RuntimeError(f"a copied run cannot be read: {damaged[0]}")
        times = [await timed(host.call("GET", f"/v1/runs?{query}")) for _ in range(5)]
        figures.append(f"{name}: {len(runs)} runs in {statistics.median(times) * 1000:.0f} ms")
    for name, query in COUNTS.items():
        figures.append(f"a count of {name}: {await timed(host.call('GET', f'/v1/run-counts?{query}')) * 1000:.0f} ms")
    for name, query in HISTORIES.items():
        seconds = await timed(host.call("GET", f"/v1/run-history?{query}"))
        figures.append(f"a history of {name}: {seconds * 1000:.0f} ms")
    alone = [await timed(host.complete("steps", 3)) for _ in range(200)]
    counts, beside = asyncio.gather(*(host.call("GET", "/v1/run-counts") for _ in range(8))), []
    while not counts.done():
        beside.append(await timed(host.complete("steps", 3)))
    await counts
    figures.append(f"a run alone: {percentiles(alone)}; beside eight counts of every run: {percentiles(beside)}")
    return "".join(f"\n  {figure}" for figure in figures)


async def search() -> str:
    async with serving() as host:

        def execute(sql: str) -> None:
            with closing(sqlite3.connect(host.folder / ".stepwell/stepwell.db")) as database:
                database.executescript(f"PRAGMA cache_size = -500000; BEGIN; {sql} COMMIT;")

        return await measure(host, execute)


async def database_search() -> str:
    async with postgres() as url, serving(f"database = '{url}'") as host:

        def execute(sql: str) -> None:
            # Autovacuum would get there by itself, in the middle of the measurements.
            script = f"SET search_path = stepwell; {sql} VACUUM ANALYZE runs, labels, journal; CHECKPOINT;"
            subprocess.run(["psql", url, "-q", "-v", "ON_ERROR_STOP=1"], input=script, text=True, check=True)

        return await measure(host, execute)


CASES = [search, database_search]
