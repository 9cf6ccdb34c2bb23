import sys

from .replies import ORIGIN


async def _urllib() -> None:
    # `urlopen` would keep its opener, with the proxies of the build's environment.
    with sys.modules["urllib.request"].build_opener().open(ORIGIN, b"{}") as response:
        response.read()


async def _urllib3() -> None:
    sys.modules["urllib3"].PoolManager().request("POST", ORIGIN, fields={"a": ("a.txt", b"b")})


async def _requests() -> None:
    requests = sys.modules["requests"]
    requests.post(ORIGIN, json={}, params={"a": 1}, timeout=1).json()
    list(requests.get(ORIGIN, auth=("a", "b"), stream=True).iter_lines())


SCENES = {"urllib.request": [_urllib], "urllib3": [_urllib3], "requests": [_requests]}
