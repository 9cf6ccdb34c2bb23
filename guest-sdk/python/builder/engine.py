"""Makes the engine that all of a user's projects start from, once, and puts layers on it.

componentize-py links CPython with the bindings of the WIT, and starts it. The `stepwell` binary merges those libraries
into one module, and from then on takes each snapshot itself, with machine code that it keeps in the user's cache.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import layout

HERE = Path(__file__).parent
GUEST, SDK, PREBUILT = HERE / "guest", HERE.parent / "stepwell", HERE.parent / "prebuilt"
# Two interfaces are called `types`, as is a module of the standard library.
NAMES = ["stepwell:task/types@1.0.0=wire", "wasi:http/types@0.2.9=http_types"]
WORLD = ["--wit-path", "wit", "--world", "guest", *(f"--import-interface-name={name}" for name in NAMES)]
UNUSABLE = {"ensurepip", "idlelib", "lib-dynload", "pydoc_data", "test", "tkinter", "turtledemo", "venv"}
# Compiling this much source leaves enough garbage in memory to be worth a second try, from the cached bytecode.
UNTIDY_BYTES = 500_000


def pack(archive: Path, files: Mapping[str, Path]) -> None:
    with zipfile.ZipFile(archive, "w") as packed:
        for name, path in files.items():
            try:
                if path.suffix not in (".so", ".pyi"):
                    packed.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED, 1)
            except UnicodeEncodeError:
                raise SystemExit(f"error: the name of {path} is not in UTF-8; rename the file") from None


def named_from(root: Path, folder: Path) -> dict[str, Path]:
    return {path.relative_to(root).as_posix(): path for path in layout.files_in(folder)}


class Engine:
    report: dict[str, Any]
    """What the guest has said of its latest layer."""

    def __init__(self, tools: Path, wit: Path, stepwell: Path) -> None:
        self._tools, self._wit, self._stepwell = tools, wit, stepwell
        self.report = {}

    def with_sdk(self, installed: set[str]) -> Path:
        """pydantic-core and jiter double the code that a host compiles, so not every project gets them."""
        is_needed = any(path.parent.name in installed for path in PREBUILT.glob("*/*.so"))
        native = sorted(PREBUILT.glob("**/*.so" if is_needed else "*.so"))
        # The folder above the WIT's is this release's own.
        engine = self._wit.with_name("pydantic.wasm" if is_needed else "plain.wasm")
        if not engine.exists():
            with open(self._tools / f"{engine.stem}.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not engine.exists():
                    print("Preparing the Python interpreter, once; this can take a minute", file=sys.stderr)
                    self._add_sdk(self._interpreter(native), engine, native)
        return engine

    def _interpreter(self, native: list[Path]) -> Path:
        """Returns a folder with componentize-py's component and its standard library, which outlasts most releases."""
        files = {"wit/python.wit": HERE / "python.wit", "stepwell_main.py": GUEST / "stepwell_main.py"}
        files |= {f"wit/deps/task/{path.name}": path for path in sorted(self._wit.iterdir())}
        files |= {f"native/{path.name}": path for path in native}
        digest = hashlib.sha256(b"".join([*map(str.encode, WORLD), *map(Path.read_bytes, files.values())]))
        folder = self._tools / f"interpreter-{digest.hexdigest()[:16]}"
        if (folder / "started.wasm").exists():
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / name)
        command = [str(Path(sys.executable).with_name("componentize-py")), *WORLD]
        command += ["componentize", "stepwell_main", "-p", ".", "-o", "partial.wasm"]
        # With none named, it would look for an environment of the user's to take packages from.
        variables = os.environ | {"VIRTUAL_ENV": sys.prefix, "RUST_BACKTRACE": "0"}
        built = subprocess.run(command, cwd=folder, env=variables, capture_output=True)
        if built.returncode != 0:
            raise SystemExit(f"error: componentize-py failed: {built.stderr.decode(errors='replace')}")
        (folder / "partial.wasm").rename(folder / "started.wasm")
        return folder

    def _add_sdk(self, interpreter: Path, engine: Path, native: list[Path]) -> None:
        import tzdata  # type: ignore[import-untyped]

        library, zones = interpreter / "python", Path(tzdata.__file__).parent
        modules = named_from(library, library).items()
        usable = {name: path for name, path in modules if name.endswith(".py") and not UNUSABLE & set(name.split("/"))}
        pack(interpreter / "standard.zip", named_from(zones.parent, zones) | usable)
        pack(interpreter / "sdk.zip", named_from(SDK.parent, SDK))
        linked = interpreter / "linked.wasm"
        self._call("link", interpreter / "started.wasm", linked)
        libraries = {
            ".".join(path.relative_to(PREBUILT).parts).partition(".cpython")[0]: f"/0/native/{path.name}"
            for path in native
        }
        self.advance(
            linked, engine, {"layer": "sdk", "native": libraries}, interpreter, {"/0": GUEST, "/python": library}
        )
        linked.unlink()

    def advance(self, below: Path, out: Path, plan: dict[str, Any], stage: Path, folders: Mapping[str, Path]) -> None:
        """Writes `below` with one more layer. `guest/stepwell_layers.py` follows the plan, and writes the report."""
        (stage / "bytecode").mkdir(exist_ok=True)
        (stage / "plan.json").write_text(json.dumps(plan))
        report = stage / "report.json"
        report.unlink(missing_ok=True)
        mounts: list[str | Path] = ["--write", "/stage", stage]
        for name, folder in folders.items():
            mounts += ["--write" if name == "/1" else "--read", name, folder]
        # The binary outlives a builder that is killed, so it must not write to `out` itself.
        for abandoned in stage.glob("made-*"):
            abandoned.unlink(missing_ok=True)
        made = stage / f"made-{os.getpid()}"
        try:
            self._call("advance", below, made, "/stage", *mounts)
            made.replace(out)
        finally:
            self.report = json.loads(report.read_bytes()) if report.exists() else {}

    def advance_tidily(
        self, below: Path, out: Path, plan: dict[str, Any], stage: Path, folders: Mapping[str, Path]
    ) -> None:
        """A guest's memory never shrinks, so a layer that had much to compile is made again."""
        self.advance(below, out, plan | {"untidy_bytes": UNTIDY_BYTES}, stage, folders)
        if out.stat().st_size == 0:
            self.advance(below, out, plan, stage, folders)

    def _call(self, *arguments: str | Path) -> None:
        """The binary prints the cause of a failure itself."""
        if status := subprocess.run([self._stepwell, "__prepare", *arguments]).returncode:
            raise SystemExit(1 if status > 0 else f"error: the build was ended by signal {-status}")
