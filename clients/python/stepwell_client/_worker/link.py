"""The dispatcher's requests, and which of their errors are worth another try."""

import logging
from typing import Any

from .._connection import PASSING, AsyncConnection, StepwellError

log = logging.getLogger("stepwell.worker")


class Link:
    """Logs each outage once, however many requests meet it."""

    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection
        self._is_away = False

    async def post(self, path: str, body: object) -> Any:
        try:
            reply = await self._post(path, body)
        except StepwellError as error:
            if is_passing(error) and not self._is_away:
                self._is_away = True
                log.warning("%s; the worker keeps trying", error)
            raise
        if self._is_away:
            self._is_away = False
            log.info("the host answers again")
        return reply

    async def _post(self, path: str, body: object) -> Any:
        try:
            return await self._connection.once(path, body)
        except ValueError as error:
            message = f"{self._connection.http.base_url} answered, but not with JSON; check the URL and any proxy"
            raise StepwellError("unreachable", message) from error


def is_unauthorised(error: StepwellError) -> bool:
    return error.status in (401, 403)


def is_passing(error: StepwellError) -> bool:
    """A worker outlasts more than a client does, such as the 404 of a proxy that has lost its route for a while."""
    if is_unauthorised(error) or error.status == 413:
        return False
    return error.status in PASSING or error.code == "unreachable" or (error.status or 0) >= 500
