"""Prints the schemas of docs/openapi.json that one consumer uses, as an OpenAPI document for its generator.

Usage: schemas.py console|python|typescript
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

REFERENCE = "#/components/schemas/"

# The schemas that each consumer names. Any schema that one of them refers to is included too.
USED = {
    "console": [
        "Blob",
        "Chunk",
        "Entry",
        "Event",
        "Identity",
        "List_VersionUse",
        "Question",
        "Queue",
        "Recorded",
        "RelayHealth",
        "Run",
        "RunCounts",
        "RunHistory",
        "Schedule",
        "Throttle",
        "Upgraded",
        "VersionUse",
    ],
    "python": [
        "Blob",
        "Chunk",
        "ExpectedRun",
        "Hole",
        "Link",
        "NewRun",
        "Receipt",
        "Reset",
        "Run",
        "RunCounts",
        "StartOptions",
        "StatusUpdate",
        "Task",
    ],
    "typescript": [
        "Blob",
        "Cancel",
        "Chunk",
        "ClaimedTasks",
        "Entry",
        "Heartbeat",
        "Hole",
        "Link",
        "NewAsk",
        "NewEvent",
        "NewLink",
        "Pause",
        "Problem",
        "Receipt",
        "Recorded",
        "Reset",
        "Resume",
        "Retry",
        "Run",
        "RunCounts",
        "StatusUpdate",
        "TaskFailure",
        "TaskReceipts",
    ],
}

# Programs build these replies as mocks, so a field that release 1's clients did not require stays optional.
OPTIONAL_IN_CLIENTS = {
    "Run": [
        "cancel_deadline",
        "cleaned_up",
        "concurrency_key",
        "pause_reason",
        "priority",
        "progress",
        "requested",
        "retried_as",
        "retry_of",
        "start_at",
    ],
    "Wait": ["child", "deadline", "prompt", "type"],
}

# In these schemas a field without a value is left out, so its type need not include null.
NEVER_NULL_IN_CLIENTS = [
    "Cancel",
    "ExpectedRun",
    "Failure",
    "Hole",
    "NewAsk",
    "NewEvent",
    "NewLink",
    "NewRun",
    "Pause",
    "Resume",
    "Retry",
]


def adapt_for_clients(schemas: dict[str, Schema]) -> None:
    """Keeps the types compatible with release 1's clients, which the type tests in clients/tests verify."""
    for name, fields in OPTIONAL_IN_CLIENTS.items():
        for field in fields:
            schemas[name]["required"].remove(field)
    for name in NEVER_NULL_IN_CLIENTS:
        properties = schemas[name]["properties"]
        properties.update({field: without_null(schema) for field, schema in properties.items()})
    # `Json` includes null already, and mypy would make programs narrow `Any | None`.
    wait = schemas["Wait"]["properties"]
    wait["prompt"] = without_null(wait["prompt"])
    # Later hosts add kinds of wait.
    schemas["WaitKind"].pop("enum")
    # Both clients take the id of a new run as a separate argument.
    del schemas["NewRun"]["properties"]["id"]


def split_start_options(schemas: dict[str, Schema]) -> None:
    """Python cannot derive one TypedDict from part of another, so the options of `start` get their own schema."""
    new_run = schemas["NewRun"]
    options = new_run["properties"]
    new_run["properties"] = {field: options.pop(field) for field in ["handler", "input"]}
    new_run["allOf"] = [{"$ref": f"{REFERENCE}StartOptions"}]
    # The client also takes a `datetime`.
    options["start_at"] = {"description": options["start_at"]["description"]}
    schemas["StartOptions"] = {"type": "object", "properties": options}


def adapt_for_console(schemas: dict[str, Schema]) -> None:
    """The console parses a float such as `2.0` into an object that keeps its text, so a float is typed as `Json`."""
    for schema in nested(schemas):
        if schema.get("type") == "number":
            schema.clear()
            schema["$ref"] = f"{REFERENCE}Json"


def without_null(schema: Schema) -> Schema:
    result = {key: value for key, value in schema.items() if value is not None}
    if "oneOf" in result:
        (other,) = (choice for choice in result.pop("oneOf") if choice != {"type": "null"})
        result |= other
    elif isinstance(result.get("type"), list):
        (result["type"],) = (name for name in result["type"] if name != "null")
    return result


def nested(value: object) -> Iterator[Schema]:
    """Yields every JSON object in the value."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            yield from nested(member)


def reachable(schemas: dict[str, Schema], roots: list[str]) -> dict[str, Schema]:
    names = list(roots)
    for name in names:
        references = {schema["$ref"].removeprefix(REFERENCE) for schema in nested(schemas[name]) if "$ref" in schema}
        names.extend(references.difference(names))
    return {name: schemas[name] for name in sorted(names)}


def main(consumer: str) -> None:
    document = json.loads((Path(__file__).parent.parent / "docs/openapi.json").read_bytes())
    schemas = document["components"]["schemas"]
    if consumer == "console":
        adapt_for_console(schemas)
    else:
        adapt_for_clients(schemas)
    if consumer == "python":
        split_start_options(schemas)
    used = reachable(schemas, USED[consumer])
    # Integer widths and date formats mean nothing to these types, and would add a comment to most fields.
    for schema in nested(used):
        if isinstance(schema.get("format"), str):
            del schema["format"]
    json.dump({"openapi": document["openapi"], "info": document["info"], "components": {"schemas": used}}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
