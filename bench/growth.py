"""Each case is measured at a size and at ten times that, to show how its cost grows."""

import asyncio
import json
import time

from host import WAIT, Host, percentiles, repeat, serving, timed


async def waiting_at(host: Host, runs: list[str]) -> str:
    memory, used = host.mib(), host.cpu_seconds()
    await asyncio.sleep(10)
    idle = host.cpu_seconds() - used
    await host.kill()
    restart = await timed(host.launch())
    wakes = [await timed(host.wake(runs.pop(index * len(runs) // 200))) for index in range(200)]
    lists = [await timed(host.call("GET", "/v1/runs?status=waiting")) for _ in range(200)]
    return (
        f"{memory:.0f} MiB, {idle:.2f} s of CPU in 10 idle, restart {restart:.2f} s, "
        f"wake {percentiles(wakes)}, list {percentiles(lists)}"
    )


async def waiting() -> str:
    figures, runs = [], list[str]()
    async with serving() as host:
        await host.deploy("wait", "bench-wait-rust")

        async def start() -> None:
            runs.append(await host.start("wait"))

        for total in (1000, 100_000, 1_000_000):
            await repeat(start, (total - len(runs)).__gt__)
            figures.append(f"{total}: {await waiting_at(host, runs)}")
    return "\n  ".join(figures)


async def timers_at(count: int) -> str:
    async with serving() as host:
        await host.deploy("probe", "probe-rust")
        due = time.time() + 2 + count / 3000
        await repeat(
            lambda: host.start("probe", [{"op": "sleep", "ms": int((due - time.time()) * 1000)}]), count.__gt__
        )
        await asyncio.sleep(due - time.time())
        answers = []
        while await host.has_any("waiting", "running"):
            answers.append(await timed(host.has_any("failed")))
            await asyncio.sleep(0.01)
        return f"{count} in {time.time() - due:.1f} s, with the API at {percentiles(answers)}"


async def timers() -> str:
    return "; ".join([await timers_at(count) for count in (10_000, 100_000)])


async def replay() -> str:
    figures = []
    async with serving("max_parked = 0") as host:
        await host.deploy("probe", "probe-rust")
        for steps in (10_000, 100_000):
            run = await host.start("probe", [{"op": "repeat", "times": steps, "ops": [{"op": "step"}]}, WAIT])
            while not await host.has_any("waiting"):
                await asyncio.sleep(0.1)
            figures.append(f"{steps} steps in {await timed(host.wake(run)):.3f} s")
    return ", ".join(figures)


async def mailbox_at(host: Host, unread: int) -> str:
    run = await host.start(
        "probe", [{"op": "repeat", "times": 999, "ops": [WAIT, {"op": "take", "type": "note", "limit": 1}]}]
    )

    async def send(event_type: str) -> None:
        await host.call("POST", f"/v1/runs/{run}/events", {"type": event_type})

    await repeat(lambda: send("note"), unread.__gt__)
    # The reply to `go` comes with the commit that has the take.
    sends, takes = zip(*[(await timed(send("note")), await timed(send("go"))) for _ in range(500)], strict=True)
    return f"{unread}: send {percentiles(list(sends))}, take {percentiles(list(takes))}"


async def mailbox() -> str:
    async with serving() as host:
        await host.deploy("probe", "probe-rust")
        return "; ".join([await mailbox_at(host, unread) for unread in (10, 9000, 90_000)])


async def load(host: Host, seconds: float, handler: str, input: object, clients: int = 64) -> list[float]:
    end = time.time() + seconds
    return await repeat(lambda: host.complete(handler, input), lambda _: time.time() < end, clients)


async def soak() -> str:
    figures, runs = [], 0
    async with serving() as host:
        await host.deploy("steps", "bench-steps-rust")
        for _ in range(10):
            count = len(await load(host, 60, "steps", 3))
            runs += count
            database, log = (
                path.stat().st_size for path in sorted(host.folder.glob(".stepwell/*.db*")) if "shm" not in path.name
            )
            figures.append(f"{count / 60:.0f} runs/s, {host.mib():.0f} MiB, a log of {log / 2**20:.1f} MiB")
    return "\n  ".join([*figures, f"{runs} runs, {database / runs:.0f} bytes each"])


async def payloads() -> str:
    figures = []
    async with serving() as host:
        await host.deploy("probe", "probe-rust")
        for size in (100 * 1024, 1024 * 1024 - 100):
            ops = [{"op": "step", "value": "x" * size}]
            alone, together = await load(host, 3, "probe", ops, 1), await load(host, 5, "probe", ops, 16)
            figures.append(f"{len(json.dumps(ops))} bytes: {percentiles(alone)}, {len(together) / 5:.0f} runs/s")
        return "; ".join([*figures, f"a peak of {host.mib('VmHWM'):.0f} MiB"])


async def slow_disk() -> str:
    delay = (
        "strace -f -qq --seccomp-bpf -o /dev/null -e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_exit=5000"
    )
    async with serving(prefix=delay) as host:
        await host.deploy("steps", "bench-steps-rust")
        rates = [
            f"{clients} clients {len(await load(host, 5, 'steps', 3, clients)) / 5:.0f} runs/s" for clients in (64, 640)
        ]
        return ", ".join([percentiles(await load(host, 3, "steps", 3, 1)), *rates])


CASES = [waiting, timers, replay, mailbox, payloads, slow_disk, soak]
