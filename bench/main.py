"""Runs the named cases, or all. Start it with `bench/run`."""

import asyncio
import os
import sys
from pathlib import Path

import database
import features
import growth
import typescript

import host

CASES = {case.__name__: case for case in features.CASES + typescript.CASES + growth.CASES + database.CASES}

if unknown := set(sys.argv[1:]) - set(CASES):
    sys.exit(f"there is no case {min(unknown)}; those are peers, {', '.join(CASES)}")
builds = {"": host.binary}
if baseline := os.environ.get("BASELINE"):
    builds[" (baseline)"] = Path(baseline)
for name in sys.argv[1:] or CASES:
    for label, binary in builds.items():
        host.binary, host.is_baseline = binary, bool(label)
        print(f"{name}{label}: {asyncio.run(CASES[name]())}", flush=True)
