"""Reads a run's output through links, and picks it up again where it broke off."""

from collections.abc import AsyncGenerator, Awaitable, Callable

from ._connection import Connection, Patience, StepwellError
from ._types import Chunk, Hole, Link, Reset, StatusUpdate

LinkUpdate = Chunk | Reset | Hole | StatusUpdate

ENDED = {"completed", "failed", "cancelled"}


async def follow(
    connection: Connection, create_link: Callable[[], Awaitable[Link]]
) -> AsyncGenerator[LinkUpdate, None]:
    url = None
    headers = {"accept": "text/event-stream"}
    last_status = None
    patience = Patience(connection)
    while True:
        if url is None:
            # The link has the host's public address, which this program may be unable to reach.
            token = (await create_link())["url"].rpartition("/")[2]
            url = str(connection.http.base_url.join(f"../links/{token}"))
            has_worked = False
        has_heard = False
        try:
            reply = await connection.open(url, headers)
            async with connection.reading(reply):
                async for sent in connection.events(reply):
                    if not sent.data:
                        continue
                    has_heard = has_worked = True
                    patience = Patience(connection)
                    if sent.id:
                        headers["last-event-id"] = sent.id
                    # Each connection tells the status, even if that has not changed.
                    if sent.data == last_status:
                        continue
                    event: LinkUpdate = sent.json()
                    is_last = False
                    if event["kind"] == "status":
                        last_status = sent.data
                        is_last = event["status"] in ENDED
                    yield event
                    if is_last:
                        return
            if not has_heard:
                raise StepwellError("unreachable", "the host closed the stream; check that it is running")
            await connection.breathe()
        except StepwellError as error:
            if error.code == "expired":
                # Links that expire before their first use must not be renewed for ever.
                if not has_worked:
                    await patience.retry(StepwellError(error.code, error.message))
                url = None
            else:
                await patience.retry(error)
