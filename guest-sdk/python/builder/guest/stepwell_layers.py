"""What the guest does during a build. Each call adds one layer, and the builder then takes a snapshot of memory."""

import builtins
import importlib
import io
import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import stepwell_files
import stepwell_main
import stepwell_system
from componentize_py_types import Err
from stepwell_archive import Archive, Modules

# The build shows the guest these folders.
STAGE, PROJECT, PACKAGES = Path("/stage"), "/1", "/packages"
# The standard library imports these on first use. Compiling them on every replay would be slow.
LATE = ["_strptime", "encodings.ascii", "encodings.idna", "encodings.latin_1", "importlib.resources", "zoneinfo"]

modules = Modules(Archive(STAGE / "sdk.zip", "/sdk"))
modules.native = json.loads((STAGE / "plan.json").read_bytes())["native"]
sys.meta_path.insert(len(sys.meta_path) - 1, modules)

import stepwell_snapshot  # noqa: E402

from stepwell import Failure, _errors, _handler, _loop, _random  # noqa: E402

sys.path[:] = [path for path in sys.path if not path.strip("/").isdigit()]
# A module of the project's cannot take the place of one of these.
ESSENTIAL = set(sys.modules)


def add(stage: str) -> str:
    plan = json.loads((STAGE / "plan.json").read_bytes())
    report: dict[str, Any] = {}
    modules.begin_layer(STAGE / "bytecode")
    try:
        if plan["layer"] == "sdk":
            add_sdk()
        elif plan["layer"] == "packages":
            add_packages(plan["imports"])
        else:
            add_handler(plan["entry"], plan["imports"], report.setdefault("read", []))
        error = None
    except SystemExit as refusal:
        error = str(refusal)
    except BaseException as thrown:
        error = (
            f"top-level code, which runs during the build, raised {_errors.describe(thrown)}\n{_errors.stack(thrown)}"
        )
    (STAGE / "report.json").write_text(json.dumps(report | modules.end_layer()))
    if error is not None:
        raise Err(_errors.from_handler(Failure("build", error)))
    stepwell_snapshot.settle(is_last=plan["layer"] == "handler")
    return ""


def add_sdk() -> None:
    _loop.install()
    _random.install()
    stepwell_files.install(modules.archives, PROJECT)
    stepwell_system.install()
    import_all(LATE)
    libraries().install()
    modules.add(Archive(STAGE / "standard.zip", "/standard"))


def libraries() -> Any:
    return importlib.import_module("stepwell._libraries")


def add_packages(imports: list[str]) -> None:
    modules.add(Archive(STAGE / "packages.zip", PACKAGES))
    import_all(imports)
    libraries().warm()


def add_handler(entry: str, imports: list[str], read: list[str]) -> None:
    """Adds the project's files that its top-level code reads to `read`."""
    own = Archive(STAGE / "own.zip", PROJECT)
    modules.add(own)
    for name in sys.modules.keys() - ESSENTIAL:
        if own.provides(name.partition(".")[0]):
            del sys.modules[name]
    stock = io.open

    def noting(file: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(file, str | os.PathLike) and str(file).startswith(f"{PROJECT}/"):
            read.append(os.path.relpath(file, PROJECT))
        return stock(file, *arguments, **options)

    vars(builtins)["open"] = vars(io)["open"] = staticmethod(noting)
    try:
        handler = load(entry, imports)
    finally:
        vars(builtins)["open"] = vars(io)["open"] = stock
    libraries().warm()

    def run(input: str) -> str:
        try:
            return _loop.loop.drive(handler.run(input))
        except BaseException as error:
            failure = _errors.from_handler(error)
        raise Err(failure)

    stepwell_main.entry = run


def load(name: str, imports: list[str]) -> _handler.Handler:
    entry = importlib.import_module(name)
    import_all(imports)
    found = {value for value in vars(entry).values() if isinstance(value, _handler.Handler)}
    if len(found) != 1:
        raise SystemExit(f"the entry has {len(found)} handlers; mark one `async def` with `@stepwell.handler`")
    (only,) = found
    only.prepare()
    return only


def import_all(names: Iterable[str]) -> None:
    for name in names:
        # It may be optional, or a name in a module. If it is needed, the code that imports it fails in its turn.
        with suppress(Exception):
            importlib.import_module(name)
