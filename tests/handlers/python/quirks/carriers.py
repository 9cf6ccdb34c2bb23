"""Calls and blobs, where the SDK has more to it than the probe shows."""

import asyncio
from dataclasses import dataclass
from datetime import date, timedelta

from stepwell import Blob, Failure, attempt, http


@dataclass
class Invoice:
    due: date
    scan: Blob


async def refusal(awaitable):
    try:
        return await awaitable
    except Failure as failure:
        return [failure.code, failure.message, failure.details]


async def typed_calls(ctx):
    async def scan() -> Invoice:
        return Invoice(date(2027, 1, 2), await attempt().put_blob("abc"))

    sent = await ctx.step("scan", scan)
    back = await ctx.call("echo", sent, Invoice, heartbeat=timedelta(minutes=1), timeout=90)
    unfit = await refusal(ctx.call("echo", {"due": "2027-01-02", "scan": {"bytes": 1}}, Invoice))
    return [back == sent, unfit, await refusal(ctx.call("echo", heartbeat_ms=5))]


async def blob_sources(ctx):
    async def slowly():
        for part in [b"a", b"", bytearray(b"b"), memoryview(b"c")]:
            await asyncio.sleep(0)
            yield part

    async def round_trip(data):
        reply = await attempt().get_blob(await attempt().put_blob(data), range=(1, None))
        return await reply.text()

    async def body():
        lines = (b"%d\n" % number for number in range(30_000))
        *short, long = await asyncio.gather(*map(round_trip, ["abc", b"abc", [b"ab", b"c"], slowly(), lines]))
        return [*short, long.split() == [str(number) for number in range(1, 30_000)]]

    return await ctx.step("sources", body, attempts=1)


async def blobs_that_fail(ctx):
    def breaks():
        yield bytes(3 << 20)
        raise Failure("broken", "the source broke")

    async def body():
        put, handle = attempt().put_blob, {"$blob": "blob_" + "0" * 32, "bytes": 1, "type": "a/b"}
        refusals = [
            await refusal(put(breaks())),
            await refusal(put(await http.get(ctx.config("cut")))),
            await refusal(put({"a": 1})),
            await refusal(put(["text"])),
            await refusal(attempt().get_blob(handle["$blob"])),
            await refusal(attempt().get_blob(handle, range=(2, 1))),
            await refusal(attempt().get_blob(handle)),
            await refusal(http.post(ctx.config("cut"), blob=handle, json=1)),
        ]
        return [code for code, *_ in refusals]

    return await ctx.step("fails", body, attempts=1)


async def refusals_at_once(ctx):
    async def body():
        present = await attempt().put_blob("abc")
        absent = {"$blob": "blob_" + "0" * 32, "bytes": 1, "type": "a/b"}
        reads = [attempt().get_blob(blob, range=(7, 9)) for blob in [present, absent] * 4]
        return [code for code, *_ in await asyncio.gather(*map(refusal, reads))]

    return await ctx.step("reads", body, attempts=1)
