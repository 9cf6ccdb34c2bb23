"""Which packages with native code a handler can use, and what the others' users are told."""

from pathlib import Path

from dependencies import PREBUILT_PINS
from packaging.utils import canonicalize_name

# The versions that the prebuilt libraries fit.
PINS = {
    str(canonicalize_name(name)): version
    for name, _, version in (line.partition("==") for line in PREBUILT_PINS.read_text().splitlines())
    if version
}
# The build supplies these packages' libraries.
PREBUILT = {"pydantic-core", "jiter"}
# A change of pydantic's version may need other versions of these, which it depends on.
NEEDED_BY_PYDANTIC = {"annotated-types", "typing-extensions", "typing-inspection"}
# These fall back on Python code of their own when their library is absent. A test uses each of them.
OPTIONAL = {"markupsafe", "msgpack", "pyyaml", "simplejson", "sqlalchemy", "wrapt"}
# These bring native packages for features that few handlers use, and import them only for those features.
WORK_WITHOUT = {"google-genai", "pydantic-ai", "pydantic-ai-slim"}
# The full pydantic-ai brings these, and imports them if they are there. They cannot load without threads.
THREADED = {"logfire", "logfire-sdk"}

WAY_ROUND = "run that code in a worker, and call it with `ctx.call`"
# Each is for the native package of that name, or for one that it needs.
BETTER_WAYS = {
    "aiohttp": "use httpx or stepwell.http",
    "jsonschema": 'depend on "jsonschema==4.17.3", the last release without it',
    "sendgrid": 'depend on "sendgrid==6.12.4", the last release without it',
    **dict.fromkeys(["orjson", "ujson"], "use the standard library's json"),
    **dict.fromkeys(
        ["asyncpg", "psycopg-binary", "psycopg2", "psycopg2-binary"],
        f"a handler has no sockets either, so use the database's HTTP API, or {WAY_ROUND}",
    ),
}


def refusal(name: str, version: str, dependents: list[str]) -> str:
    """`dependents` leads from one of the project's dependencies to the package."""
    origin = f", which is needed by {' -> '.join(dependents)}," if dependents else ""
    remedy = next(filter(None, map(BETTER_WAYS.get, [name, *dependents[-1:]])), WAY_ROUND)
    return f"the package {name} {version}".rstrip() + f"{origin} has native code, which a handler cannot load; {remedy}"


def omission(names: list[str], dependents: list[str]) -> str:
    problem = f"these packages have native code, and are left out: {', '.join(names)}"
    return f"{problem}. Only optional features of {' or '.join(dependents)} need them; for those, {WAY_ROUND}"


def is_library(path: Path) -> bool:
    return bool({".so", ".dylib", ".pyd"} & set(path.suffixes)) and path.suffix != ".py"
