"""Keeps `.build/packages` in step with a project's dependencies. This is quick while they stay the same."""

import hashlib
import json
import os
import shutil
import sys
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
PREBUILT_PINS = HERE.parent / "prebuilt/requirements.txt"
# The tables under [tool] that bear on what is installed. A change to a linter's installs nothing again.
_PACKAGING_TOOLS = {"flit", "hatch", "pdm", "poetry", "rye", "setuptools", "uv"}


class Refusal(Exception):
    """Its text tells the user the cause and the remedy."""


class Installed(NamedTuple):
    stamp: str
    local: dict[str, str]
    """The places of path and workspace dependencies, each with its name in the archive. An import root has none."""
    notes: list[str]
    refusal: str | None = None


class Watched:
    """Remembers each file that was read or looked for, and each environment variable, as `$NAME`."""

    def __init__(self) -> None:
        self.digests: dict[str, str | None] = {}

    def read(self, path: Path) -> bytes | None:
        data = path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else None
        relevant = data
        if data is not None and path.name == "pyproject.toml":
            with suppress(ValueError, AttributeError):
                tables = tomllib.loads(data.decode("utf-8-sig"))
                tools = {name: table for name, table in tables.get("tool", {}).items() if name in _PACKAGING_TOOLS}
                relevant = repr([tables.get("project"), tables.get("build-system"), tools]).encode()
        self.digests[str(path)] = None if relevant is None else hashlib.sha256(relevant).hexdigest()
        return data

    def variable(self, name: str) -> str:
        value = os.environ.get(name, "")
        self.digests[f"${name}"] = hashlib.sha256(os.fsencode(value)).hexdigest()
        return value

    def toml(self, path: Path, if_invalid: dict[str, Any] | None = None) -> dict[str, Any]:
        try:
            return tomllib.loads((self.read(path) or b"").decode("utf-8-sig"))
        except ValueError as error:
            if if_invalid is None:
                raise Refusal(f"{path} is not TOML in UTF-8: {error}") from None
            return if_invalid


def install(
    project: Path, target: Path, edition: int, watched: Watched, imports_packages: Callable[[], bool]
) -> Installed:
    """Also prints the notes. `imports_packages` tells whether the handler's code imports any package."""
    state, key = target.with_suffix(".json"), _key(project, edition)
    installed = _recall(state, key, watched) if target.is_dir() else None
    if installed is None or (installed.refusal and imports_packages()):
        state.unlink(missing_ok=True)
        installed = _install(project, target, edition, watched)
        if installed.refusal and imports_packages():
            raise Refusal(installed.refusal)
        state.write_text(json.dumps({"key": key, "files": watched.digests, "installed": installed}))
    for note in installed.notes:
        print(f"note: {note}", file=sys.stderr)
    return installed


def lists_in_requirements(project: Path, watched: Watched) -> bool:
    return _declaration(project, watched)[0] == project / "requirements.txt"


def _key(project: Path, edition: int) -> str:
    builder = [Path(__file__), HERE / "requirements.txt", PREBUILT_PINS, *sorted(HERE.glob("resolving/*.py"))]
    return hashlib.sha256(b"".join([b"%d " % edition, bytes(project), *map(Path.read_bytes, builder)])).hexdigest()


def _recall(state: Path, key: str, watched: Watched) -> Installed | None:
    with suppress(OSError, ValueError):
        last, now = json.loads(state.read_bytes()), Watched()
        if last["key"] == key:
            for name in last["files"]:
                now.variable(name[1:]) if name.startswith("$") else now.read(Path(name))
            if now.digests == last["files"]:
                watched.digests |= now.digests
                return Installed(*last["installed"])
    return None


def _install(project: Path, target: Path, edition: int, watched: Watched) -> Installed:
    _empty(target)
    declaration, is_explicit = _declaration(project, watched)
    if declaration is None:
        return Installed("", {}, [])
    from resolving import installing

    try:
        local, notes = installing.install(project, declaration, target, edition, watched)
    except Refusal as refusal:
        if is_explicit:
            raise
        # The file may be meant for other code in the folder, and a handler that imports no package can do without it.
        _empty(target)
        return Installed("", {}, [f"no packages are deployed, and the handler imports none: {refusal}"], str(refusal))
    stamp = hashlib.sha256()
    for path in sorted(filter(Path.is_file, target.rglob("*"))):
        stamp.update(bytes(path.relative_to(target)) + hashlib.sha256(path.read_bytes()).digest())
    return Installed(stamp.hexdigest(), local, notes)


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def _declaration(project: Path, watched: Watched) -> tuple[Path | None, bool]:
    """Returns the file that lists the dependencies, and whether it has them under [project]."""
    path = project / "pyproject.toml"
    manifest = watched.toml(path)
    header = manifest.get("project", {})
    listed = header.get("dependencies", []) if isinstance(header, dict) else None
    if not isinstance(listed, list) or not all(isinstance(one, str) for one in listed):
        raise Refusal(f'`dependencies` in {path} must be a list, as in ["httpx"]')
    if listed or manifest.get("tool", {}).get("poetry", {}).get("dependencies", {}).keys() - {"python"}:
        return path, bool(listed)
    if watched.read(project / "requirements.txt") is not None:
        return project / "requirements.txt", False
    if "dependencies" in header.get("dynamic", []):
        return path, False
    return (None if watched.read(project / "Pipfile") is None else project / "Pipfile"), False
