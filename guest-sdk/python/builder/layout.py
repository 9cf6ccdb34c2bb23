"""Finds what goes into a component: the user's own modules, and the packages that they depend on."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import packages


class Sources(NamedTuple):
    entry: str
    """The entry's dotted module name, such as `handler` or `app.flow`."""
    root: Path
    """The folder that the entry's name is relative to. Top-level code can read it during the build."""
    own: dict[str, Path]
    """The user's modules and package data, by their names in the archive."""
    packages: Path
    """The folder of installed third-party packages, with their `.dist-info`."""
    stamp: str
    """Changes whenever the content of `packages` changes."""
    inputs: list[Path]
    """Other files whose change, or appearance, must cause a rebuild."""


def gather(project: Path, entry: Path, build: Path) -> Sources:
    root, installed = entry.parent, build / "packages"
    if entry.stem in sys.stdlib_module_names | {"stepwell"} or "." in entry.stem:
        raise SystemExit(f"error: {entry.name} cannot be imported under its name; call it handler.py")
    packages.install(project, installed)
    own = {path.relative_to(root).as_posix(): path for path in own_files(root)}
    stamp = installed.with_suffix(".txt")
    return Sources(entry.stem, root, own, installed, f"{stamp.stat().st_mtime_ns}", [])


def files_in(root: Path) -> Iterator[Path]:
    """Leaves out hidden files and virtual environments."""
    for folder, inner, names in os.walk(root):
        skipped = {name for name in inner if name.startswith(".") or Path(folder, name, "pyvenv.cfg").exists()}
        inner[:] = sorted(set(inner) - skipped - {"__pycache__", "node_modules"})
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def own_files(root: Path) -> list[Path]:
    """Modules, and the data in packages. Other files might hold what should not be deployed."""

    def is_packaged(path: Path) -> bool:
        return any((root / folder / "__init__.py").exists() for folder in path.relative_to(root).parents[:-1])

    return [path for path in files_in(root) if path.suffix == ".py" or is_packaged(path)]
