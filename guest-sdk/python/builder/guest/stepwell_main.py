"""The component's export. componentize-py runs this file's top-level code, and takes the first snapshot.

A change here makes every user's machine do that again, which is slow, so the rest is in `stepwell_layers`.
"""

import importlib
import os
from collections.abc import Callable

import wit_world

# Only componentize-py has the bindings and the standard library. The builder gets a copy of the latter in its folder.
for name in sorted(os.listdir("/world/wit_world/imports")):
    if not name.startswith("_"):
        importlib.import_module(f"wit_world.imports.{name.removesuffix('.py')}")
for folder, _, names in os.walk("/python"):
    os.mkdir(f"/0{folder}")
    for name in names:
        with open(f"{folder}/{name}", "rb") as source, open(f"/0{folder}/{name}", "wb") as copy:
            copy.write(source.read())


def add_layer(stage: str) -> str:
    import stepwell_layers

    return stepwell_layers.add(stage)


entry: Callable[[str], str] = add_layer
"""The last layer puts the handler here."""


class WitWorld(wit_world.WitWorld):
    def run(self, input: str) -> str:
        return entry(input)
