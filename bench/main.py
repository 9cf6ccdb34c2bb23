"""Runs the named cases, or all. Start it with `bench/run`."""

import asyncio
import sys

import database
import features
import growth

CASES = {case.__name__: case for case in features.CASES + growth.CASES + database.CASES}

if unknown := set(sys.argv[1:]) - set(CASES):
    sys.exit(f"there is no case {min(unknown)}; those are peers, {', '.join(CASES)}")
for name in sys.argv[1:] or CASES:
    print(f"{name}: {asyncio.run(CASES[name]())}", flush=True)
