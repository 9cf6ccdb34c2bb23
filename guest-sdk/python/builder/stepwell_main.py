"""The component's export. Its top-level code runs during the build, whose result is a snapshot of memory."""

import builtins
import importlib
import io
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import wit_world
from componentize_py_types import Err
from stepwell_archive import Archive

# The build shows the guest its folders under these names, in the order in which it gave them.
STAGE, PROJECT = Path("/0"), "/1"
# The standard library imports these on first use. Compiling them on every replay would be slow.
LATE = ["_strptime", "encodings.ascii", "encodings.idna", "encodings.latin_1", "importlib.resources", "zoneinfo"]

plan = json.loads((STAGE / "plan.json").read_bytes())
archive = Archive((STAGE / "modules.zip").read_bytes(), PROJECT)
sys.path[:] = [path for path in sys.path if not path.strip("/").isdigit()]
sys.meta_path.insert(len(sys.meta_path) - 1, archive)

from stepwell import _errors, _handler, _loop, _random  # noqa: E402


def load() -> _handler.Handler:
    entry = importlib.import_module(plan["entry"])
    for name in LATE + plan["imports"]:
        # It may be optional, or a name in a module. If it is needed, the run's first failure names it.
        with suppress(Exception):
            importlib.import_module(name)
    found = {value for value in vars(entry).values() if isinstance(value, _handler.Handler)}
    if len(found) != 1:
        raise SystemExit(f"the entry has {len(found)} handlers; mark one `async def` with `@stepwell.handler`")
    (only,) = found
    only.prepare()
    return only


def load_and_report() -> _handler.Handler:
    """Tells the builder what went wrong, and which of the project's files were read."""
    read, stock = [], io.open

    def noting(file: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(file, str | os.PathLike) and str(file).startswith(f"{PROJECT}/"):
            read.append(os.path.relpath(file, PROJECT))
        return stock(file, *arguments, **options)

    error = None
    vars(builtins)["open"] = vars(io)["open"] = noting
    try:
        return load()
    except SystemExit as refusal:
        error = str(refusal)
        raise
    except Exception as thrown:
        error = (
            f"top-level code, which runs during the build, raised {_errors.describe(thrown)}\n{_errors.stack(thrown)}"
        )
        raise
    finally:
        vars(builtins)["open"] = vars(io)["open"] = stock
        (STAGE / "report.json").write_text(json.dumps({"error": error, "read": read}))


_loop.install()
_random.install()
handler = load_and_report()
archive.add_standard_library()


class WitWorld(wit_world.WitWorld):
    def run(self, input: str) -> str:
        try:
            return _loop.loop.drive(handler.run(input))
        except BaseException as error:
            failure = _errors.from_handler(error)
        raise Err(failure)
