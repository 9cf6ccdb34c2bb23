"""Builds a project into a component: python build.py PROJECT ENTRY OUT.wasm WIT_FOLDER TOOLS_FOLDER STEPWELL EDITION.

The component is the engine's memory after two more layers. The first imports the project's packages, and is kept until
they change. The second runs the project's own top-level code, at every build.
"""

import json
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import layout
from engine import Engine, named_from, pack
from imports import Imports


class Build:
    def __init__(self, sources: layout.Sources, engine: Engine, stage: Path) -> None:
        self._sources, self._engine, self._stage = sources, engine, stage
        self._imports = Imports(sources.entry, sources.own)

    def make(self, out: Path, edition: int) -> None:
        sources = self._sources
        pack(self._stage / "own.zip", sources.own)
        plan = {"layer": "handler", "entry": sources.entry, "imports": self._imports.all, "edition": edition}
        plan["lists_in_requirements"] = sources.lists_in_requirements
        folders = {"/1": sources.root, "/packages": sources.packages}
        self._engine.advance(self._below(), out, plan, self._stage, folders)

    def _below(self) -> Path:
        """The layer with the project's packages, or the engine if there are none."""
        installed = {path.name.removesuffix(".py") for path in self._sources.packages.iterdir()}
        engine = self._engine.with_sdk(installed)
        layer, stamp = self._stage / "packages.wasm", self._stage / "packages.json"
        if not any(name.endswith(".dist-info") for name in installed):
            for file in (stamp, layer, self._stage / "packages.zip"):
                file.unlink(missing_ok=True)
            return engine
        # The SDK's adapter for a package is loaded with it, so that an edit does not repeat the adapter's rehearsal.
        packages = {name: name.removeprefix("stepwell.").partition(".")[0] for name in self._imports.first}
        wanted = [name for name, package in packages.items() if package in installed]
        key = [str(engine), self._sources.stamp, wanted]
        made: dict[str, Any] = {}
        with suppress(FileNotFoundError, ValueError):
            made = json.loads(stamp.read_bytes()) if layer.exists() else {}
        own = set(map(layout.top, self._sources.own))
        # A package that looks for a module of the project's must be imported when that module is there.
        if made.get("key") != key or made["shadowed"] != sorted(own.intersection(made["sought"])):
            stamp.unlink(missing_ok=True)
            print("Loading its packages", file=sys.stderr)
            sought = self._import_packages(engine, layer, wanted)
            if shadowed := sorted(own.intersection(sought)):
                self._import_packages(engine, layer, [])
            stamp.write_text(json.dumps({"key": key, "sought": sought, "shadowed": shadowed}))
        return layer

    def _import_packages(self, engine: Path, layer: Path, names: list[str]) -> list[str]:
        """Returns the top-level modules that the packages have looked for."""
        folder = self._sources.packages
        pack(self._stage / "packages.zip", named_from(folder, folder))
        plan = {"layer": "packages", "imports": names}
        self._engine.advance_tidily(engine, layer, plan, self._stage, {"/packages": folder})
        sought: list[str] = self._engine.report["sought"]
        return sought


def main(edition: int, project: Path, entry: Path, out: Path, wit: Path, tools: Path, stepwell: Path) -> None:
    sources, stage = layout.gather(project, entry, out.parent, edition), out.with_name("layers")
    shutil.rmtree(out.with_name("stage"), ignore_errors=True)
    stage.mkdir(exist_ok=True)
    engine = Engine(tools, wit, stepwell)
    try:
        Build(sources, engine, stage).make(out, edition)
    finally:
        # A failed build has inputs too, and `stepwell dev` tries again when one of them changes.
        inputs = [
            *sources.own.values(),
            *sources.inputs,
            *(sources.root / name for name in engine.report.get("read", [])),
        ]
        Path(f"{out}.inputs").write_text("\n".join(map(str, inputs)), "utf-8", "replace")


def end_with_parent() -> None:
    """The parent holds the project's lock. Without it, this build could overwrite the result of a later one."""
    parent, main_thread = os.getppid(), threading.get_ident()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        signal.pthread_kill(main_thread, signal.SIGTERM)

    # An exception makes `subprocess.run` end its child too.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(1))
    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    end_with_parent()
    try:
        main(int(sys.argv[-1]), *map(Path, sys.argv[1:-1]))
    except OSError as error:
        raise SystemExit(f"error: the build cannot use a file: {error}") from None
