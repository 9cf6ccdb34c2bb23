import sys
from functools import partial
from typing import Any

from .replies import ORIGIN


async def _requests(name: str) -> None:
    httpx: Any = sys.modules[name]
    with httpx.Client(base_url=ORIGIN, auth=("a", "b")) as client:
        client.post("/", json={}, params={"a": 1}).raise_for_status().json()
        client.post("/", data={"a": "b"}, files={"c": ("c.txt", b"d")})
        with client.stream("GET", "/") as response:
            list(response.iter_lines())
    async with httpx.AsyncClient() as client:
        await client.get(ORIGIN)
        async with client.stream("GET", ORIGIN) as response:
            [line async for line in response.aiter_lines()]


SCENES = {name: [partial(_requests, name)] for name in ("httpx", "httpx2")}
