"""Runs the named cases, or all. Start it with `bench/run`."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import database
import edits
import features
import growth
import python
import typescript

import host

CASES: dict[str, Callable[[], Coroutine[Any, Any, str]]] = {
    case.__name__: case for module in (features, edits, typescript, python, growth, database) for case in module.CASES
}

if unknown := set(sys.argv[1:]) - set(CASES):
    sys.exit(f"there is no case {min(unknown)}; those are peers, {', '.join(CASES)}")
builds = {"": host.binary}
if baseline := os.environ.get("BASELINE"):
    builds[" (baseline)"] = Path(baseline)
for name in sys.argv[1:] or CASES:
    for label, binary in builds.items():
        host.binary, host.is_baseline = binary, bool(label)
        print(f"{name}{label}: {asyncio.run(CASES[name]())}", flush=True)
