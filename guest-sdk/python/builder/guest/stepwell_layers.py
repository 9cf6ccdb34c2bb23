"""What the guest does during a build. Each call adds one layer, and the builder then takes a snapshot of memory."""

import builtins
import importlib
import io
import json
import os
import random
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
# A module of the project's cannot take the place of one of these, or of a built-in one. The list is release 1's.
NEVER_HIDDEN = {"annotationlib", "ast", "collections", "compression", "contextlib", "copy", "copyreg", "dataclasses"}
NEVER_HIDDEN |= {"dis", "encodings", "enum", "fnmatch", "functools", "glob", "importlib", "inspect", "json", "keyword"}
NEVER_HIDDEN |= {"linecache", "opcode", "operator", "pathlib", "re", "reprlib", "shutil", "struct", "threading"}
NEVER_HIDDEN |= {"token", "tokenize", "types", "typing", "weakref", "zipfile"}
NO_ENVIRONMENT = (
    'A handler gets no environment variables. Give a client "{{secret:NAME}}" as its key, and read a setting with '
    "`ctx.config`."
)

modules = Modules(Archive(STAGE / "sdk.zip", "/sdk"))
modules.native = json.loads((STAGE / "plan.json").read_bytes())["native"]
sys.meta_path.insert(len(sys.meta_path) - 1, modules)

import stepwell_snapshot  # noqa: E402

from stepwell import Failure, _errors, _futures, _handler, _loop, _random  # noqa: E402

sys.path[:] = [path for path in sys.path if not path.strip("/").isdigit()]


class Refusal(Exception):
    """Its text tells the user the cause and the remedy."""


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
            _errors.lists_in_requirements = plan["lists_in_requirements"]
            if plan["edition"] > 1:
                os.chdir(PROJECT)
            add_handler(plan["entry"], plan["imports"], report.setdefault("read", []))
        error = None
    except Refusal as refusal:
        error = str(refusal)
    except BaseException as thrown:
        error = explain(thrown)
    report |= modules.end_layer()
    (STAGE / "report.json").write_text(json.dumps(report))
    if error is not None:
        raise Err(_errors.from_handler(Failure("bug", error)))
    if "untidy_bytes" in plan and report["compiled"] > plan["untidy_bytes"]:
        return "discard"
    stepwell_snapshot.settle(is_last=plan["layer"] == "handler")
    return ""


def explain(thrown: BaseException) -> str:
    summary, stack = _errors.describe(thrown), _errors.stack(thrown)
    if "environment variable" in summary or (isinstance(thrown, KeyError) and "environ[" in stack):
        summary += f"\n{NO_ENVIRONMENT}"
    return f"top-level code, which runs during the build, raised {summary}\n{stack}"


def add_sdk() -> None:
    _futures.install()
    _random.install()
    stepwell_files.install(modules.archives, PROJECT)
    stepwell_system.install()
    import_all(LATE)
    libraries().install()
    # This imports the rehearsals' own code, before a module of the project's can hide a standard one from it.
    libraries().warm()
    modules.add(Archive(STAGE / "standard.zip", "/standard"))


def libraries() -> Any:
    return importlib.import_module("stepwell._libraries")


def add_packages(imports: list[str]) -> None:
    modules.add(Archive(STAGE / "packages.zip", PACKAGES))
    for name in imports:
        package, _, last = name.rpartition(".")
        # In `from package import last`, a name that the package has wins over its module of that name.
        with suppress(Exception):
            __import__(package or name, fromlist=[last] if package else [])
    libraries().warm()


def add_handler(entry: str, imports: list[str], read: list[str]) -> None:
    """Adds the project's files that its top-level code reads to `read`."""
    own = Archive(STAGE / "own.zip", PROJECT)
    modules.add(own)
    forget_hidden_modules(own)
    stock = io.open

    def noting(file: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(file, str | os.PathLike) and os.path.abspath(str(file)).startswith(f"{PROJECT}/"):
            read.append(os.path.relpath(file, PROJECT))
        return stock(file, *arguments, **options)

    vars(builtins)["open"] = vars(io)["open"] = staticmethod(noting)
    try:
        handler = load(entry, imports)
    finally:
        vars(builtins)["open"] = vars(io)["open"] = stock
    warn_of_secrets(read)
    libraries().warm()
    # If a seed outlived the build, every run would draw the same numbers.
    random.seed()

    def run(input: str) -> str:
        try:
            return _loop.loop.drive(handler.run(input))
        except BaseException as error:
            failure = _errors.from_handler(error)
        raise Err(failure)

    stepwell_main.entry = run


def warn_of_secrets(read: list[str]) -> None:
    for name in dict.fromkeys(read):
        if os.path.basename(name).startswith(".env") and os.path.isfile(f"{PROJECT}/{name}"):
            print(
                f"warning: top-level code has read {name}, so its values are in the component, and in every export of "
                "a run. Keep keys out of that file, and use `stepwell secret set` for them.",
                file=sys.stderr,
            )


def forget_hidden_modules(own: Archive) -> None:
    """A module of the project's hides another of its name, even one that a lower layer has imported."""
    hidden = {
        name
        for name, module in sys.modules.items()
        if "." not in name and name not in NEVER_HIDDEN and own.provides(name)
        if str(getattr(module.__spec__, "origin", "")).startswith(("/python/", "/standard/", f"{PACKAGES}/"))
    }
    for name in list(sys.modules):
        if name.partition(".")[0] in hidden:
            del sys.modules[name]


def load(name: str, imports: list[str]) -> _handler.Handler:
    # Unlike `import_module`, this adds no frame to a traceback.
    __import__(name)
    entry = sys.modules[name]
    import_all(imports)
    found = {value for value in vars(entry).values() if isinstance(value, _handler.Handler)}
    if len(found) != 1:
        raise Refusal(f"the entry has {len(found)} handlers; mark one `async def` with `@stepwell.handler`")
    (only,) = found
    only.prepare()
    return only


def import_all(names: Iterable[str]) -> None:
    for name in names:
        # It may be optional, or a name in a module. If it is needed, the code that imports it fails in its turn.
        with suppress(Exception):
            importlib.import_module(name)
