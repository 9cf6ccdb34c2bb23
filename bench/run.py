"""Measures what `docs/performance.md` reports, after `scripts/build`: python3 bench/run.py [NAME...]."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable

from host import Host, percentiles, repeat, serving, timed

WAIT = {"op": "wait", "type": "go"}


async def deploys() -> str:
    async with serving() as host:
        await host.deploy("steps", "bench-steps-rust")

        async def deploy() -> None:
            for number in range(20):
                await host.deploy("steps", f"bench-steps-{'python' if number == 10 else 'rust'}", number=str(number))
                await asyncio.sleep(0.1)

        deploying = asyncio.create_task(deploy())
        times = await repeat(lambda: host.complete("steps", 3), lambda _: not deploying.done())
        await deploying
        return f"{len(times)} runs, none failed, {percentiles(times)}"


async def upgrade_all(host: Host, runs: int) -> None:
    moved, cursor = 0, None
    while True:
        report = await host.call("POST", "/v1/handlers/probe/upgrade", {"cursor": cursor})
        moved, cursor = moved + len(report["moved"]), report["next"]
        if cursor is None:
            break
    if moved != runs:
        raise RuntimeError(f"only {moved} runs moved")


async def upgrade() -> str:
    async with serving() as host:
        ops = [{"op": "step", "value": 1}] * 10 + [WAIT]
        await host.deploy("probe", "probe-rust", ops=json.dumps(ops))
        await repeat(lambda: host.start("probe"), lambda begun: begun < 10_000)
        await host.deploy("probe", "probe-rust", ops=json.dumps([*ops, {"op": "step"}]))
        await asyncio.sleep(1)
        before = host.mib()
        seconds = await timed(upgrade_all(host, 10_000))
        return f"{seconds:.2f} s, with {before:.0f} MiB before and a peak of {host.mib('VmHWM'):.0f} MiB"


BENCHMARKS: list[Callable[[], Awaitable[str]]] = [deploys, upgrade]


async def main(names: list[str]) -> None:
    for benchmark in BENCHMARKS:
        if not names or benchmark.__name__ in names:
            print(f"{benchmark.__name__}: {await benchmark()}", flush=True)


asyncio.run(main(sys.argv[1:]))
