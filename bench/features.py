"""What single features cost."""

import asyncio
import json
import re
import socket
import statistics

from host import WAIT, Host, percentiles, repeat, serving, timed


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


async def long_runs() -> str:
    figures = []
    for language in ("rust", "typescript", "python"):
        async with serving() as host:
            await host.deploy("steps", f"bench-steps-{language}")
            await host.complete("steps", 1)
            figures.append(f"{language} {await timed(host.complete('steps', 100_000)):.1f} s")
    return ", ".join(figures)


async def verbs() -> str:
    figures = []
    async with serving() as host:
        await host.deploy("probe", "probe-rust")
        for verb in ("pause", "cancel"):
            times = []
            for _ in range(1000):
                run = await host.start("probe", [WAIT])
                times.append(await timed(order(host, run, verb)))
            figures.append(f"{verb} {percentiles(times)}")
    return "; ".join(figures)


async def order(host: Host, run: str, verb: str) -> None:
    await host.call("POST", f"/v1/runs/{run}/{verb}")
    status = (await host.call("GET", f"/v1/runs/{run}?wait={'1m' if verb == 'cancel' else '0s'}"))["status"]
    if status not in ("paused", "cancelled"):
        raise RuntimeError(f"a run is {status} after {verb}")


async def streams() -> str:
    async with serving() as host:
        await host.deploy("probe", "probe-rust")
        runs = [await host.start("probe", [WAIT]) for _ in range(1000)]
        before, readers = host.mib(), []
        for run in runs:
            reader, writer = await asyncio.open_connection("127.0.0.1", host.port)
            writer.write(f"GET /v1/runs/{run}/journal HTTP/1.1\r\naccept: text/event-stream\r\n\r\n".encode())
            await reader.readuntil(b"wait.started")
            readers.append((reader, writer))
        return f"{host.mib() - before:.0f} MiB more, {host.mib():.0f} MiB in all"


async def throughput(settings: str) -> float:
    async with serving(settings, KEY="c2VjcmV0") as host:
        await host.deploy("steps", "bench-steps-rust")
        times = repeat(lambda: host.complete("steps", 3), lambda begun: begun < 30_000)
        return 30_000 / await timed(times)


async def dead_relay() -> str:
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        relay = f"[[relay]]\nname = 'dead'\nkind = 'webhook'\nkinds = ['*']\nsecret_env = 'KEY'\nurl = '{url}'"
        rounds = [(await throughput(""), await throughput(relay)) for _ in range(5)]
    return "{:.0f} runs/s without, {:.0f} with".format(*map(statistics.median, zip(*rounds, strict=True)))


async def children() -> str:
    figures = []
    for count in (1000, 10_000):
        async with serving() as host:
            await host.deploy("steps", "bench-steps-rust")
            await host.deploy("probe", "probe-rust")
            ops = [{"op": "all", "ops": [{"op": "child", "handler": "steps", "input": 3}] * count}]
            figures.append(f"{count} in {await timed(host.complete('probe', ops)):.2f} s")
    return ", ".join(figures)


async def endless() -> str:
    figures = []
    async with serving("max_parked = 0") as host:
        ops = [{"op": "repeat", "times": 1000, "ops": [WAIT]}, {"op": "continue"}]
        await host.deploy("probe", "probe-rust", ops=json.dumps(ops))
        path, sent = f"/v1/runs/{await host.start('probe')}", 0

        async def send(count: int, clients: int) -> None:
            nonlocal sent
            sent += count
            await repeat(lambda: host.call("POST", f"{path}/events", {"type": "go"}), lambda n: n < count, clients)
            while [wait["operation"] for wait in (await host.call("GET", path))["waiting_on"]] != [sent + 1]:
                pass

        for total in (10_000, 100_000, 1_000_000):
            await send(total - sent - 200, 64)
            wakes = [await timed(send(1, 1)) for _ in range(200)]
            figures.append(f"at {total}: {host.mib('RssAnon'):.0f} MiB, {percentiles(wakes)}")
    return "; ".join(figures)


async def synced() -> str:
    """Fails if a reply leaves before its request's write is synced."""
    async with serving(prefix="strace -f -qq -o trace -e trace=recvfrom,pwrite64,fsync,fdatasync,writev") as host:
        await host.deploy("steps", "bench-steps-rust")
        await host.deploy("wait", "bench-wait-rust")
        for _ in range(200):
            await host.complete("steps", 3)
            await host.wake(await host.start("wait"))
        await host.call("GET", "/healthz")
        trace = (host.folder / "trace").read_text()
    marks = {
        "P": r'"POST /v1/runs',
        "W": r"pwrite64\(",
        "S": r"sync(?:\(\d+\)| resumed>\)) += 0",
        "R": r'"HTTP/1.1 201',
    }
    found = re.finditer("|".join(f"(?P<{mark}>{pattern})" for mark, pattern in marks.items()), trace)
    requests = "".join(str(match.lastgroup) for match in found).split("P")[1:]
    early = [request for request in requests if not re.search("WS[WS]*R", request)]
    if early or len(requests) != 600:
        raise RuntimeError(f"of {len(requests)} replies, these did not follow a write and its sync: {early}")
    return f"each of 600 replies followed its write and sync; {''.join(requests).count('S')} syncs in all"


CASES = [deploys, upgrade, long_runs, verbs, streams, dead_relay, children, endless, synced]
