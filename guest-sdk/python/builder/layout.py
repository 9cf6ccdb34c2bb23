"""Finds what goes into a component: the user's own modules, and the packages that they depend on."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import dependencies
import naming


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
    lists_in_requirements: bool
    """Whether a new dependency belongs in requirements.txt, and not in pyproject.toml."""


def gather(project: Path, entry: Path, build: Path, edition: int) -> Sources:
    watched = dependencies.Watched()
    try:
        return _gather(project, Path(os.path.normpath(entry)), build / "packages", edition, watched)
    except dependencies.Refusal as refusal:
        # `stepwell dev` builds again when one of these files is mended.
        inputs = build / "handler.wasm.inputs"
        earlier = inputs.read_text("utf-8").splitlines() if inputs.exists() else []
        inputs.write_text("\n".join(dict.fromkeys([*earlier, *watched.digests])), "utf-8")
        raise SystemExit(f"error: {refusal}") from None


def _gather(project: Path, entry: Path, folder: Path, edition: int, watched: dependencies.Watched) -> Sources:
    def imports_packages() -> bool:
        roots = [project / "src", entry.parent, *(one for one in entry.parents if one.is_relative_to(project))]
        names = naming.imported(entry, roots) - naming.SUPPLIED - {"."}
        return any(not any(naming.has(root, one) for root in roots) for one in names)

    installed = dependencies.install(project, folder, edition, watched, imports_packages)
    name = naming.name(project, entry, folder)
    if name.root == project.parent != entry.parent:
        # The project's folder is itself the package. Neither its neighbours nor its settings are that package's data.
        own = {f"{project.name}/{inner}": path for inner, path in _under(project).items()}
    else:
        own = _under(name.root)
    for place, prefix in installed.local.items():
        own = _of_dependency(Path(place), prefix) | own
    for root in [entry.parent] * name.has_bare_imports + [project / "src"] * (name.root != project / "src"):
        files = _under(root)
        taken = naming.SUPPLIED | set(map(top, [*own, *os.listdir(folder)]))
        more = {inner: path for inner, path in files.items() if top(inner) not in taken}
        # A `src` beside the handler's folder may be another program's, with secrets of its own.
        if root.is_relative_to(name.root) or _mentions(own, set(map(top, more))):
            own |= more
    # A folder stands for the list of its files, so that a new one is noticed.
    folders = {path.parent for inner, path in own.items() if "/" in inner} | set(map(Path, installed.local))
    inputs = [*map(Path, watched.digests), *sorted(folders - {project})]
    in_requirements = dependencies.lists_in_requirements(project, watched)
    return Sources(name.module, name.root, own, folder, installed.stamp, inputs, in_requirements)


def _mentions(files: dict[str, Path], names: set[str]) -> bool:
    modules = (path.read_text("utf-8", "replace") for path in files.values() if path.suffix == ".py")
    return bool(names) and any(
        names.intersection(re.findall(r"(?:from|import|,|\()\s*['\"]?(\w+)", text)) for text in modules
    )


def top(name: str) -> str:
    return name.partition("/")[0].removesuffix(".py")


def _of_dependency(place: Path, prefix: str) -> dict[str, Path]:
    if prefix and not place.is_dir():
        return {f"{prefix}.py": place.with_suffix(".py")}
    is_project = not prefix and (place / "pyproject.toml").exists()
    unwanted = {"build", "conftest", "docs", "setup", "test", "tests"} if is_project else set()
    return {inner: path for inner, path in _under(place, prefix).items() if top(inner) not in unwanted}


def _under(root: Path, package: str = "") -> dict[str, Path]:
    """Returns modules, and the data in packages. Other files might hold what should not be deployed."""
    found, is_packaged = {}, {root: bool(package) and (root / "__init__.py").exists()}
    for path in files_in(root):
        folder = path.parent
        if folder not in is_packaged:
            inside = folder.parents[: len(folder.parts) - len(root.parts) - 1]
            is_packaged[folder] = is_packaged[root] or any((one / "__init__.py").exists() for one in (folder, *inside))
        if path.suffix == ".py" or is_packaged[folder]:
            found["/".join([*filter(None, [package]), *path.parts[len(root.parts) :]])] = path
    return found


def files_in(root: Path) -> Iterator[Path]:
    """Leaves out hidden files and virtual environments."""
    for folder, inner, names in os.walk(root):
        skipped = {name for name in inner if name.startswith(".") or Path(folder, name, "pyvenv.cfg").exists()}
        inner[:] = sorted(set(inner) - skipped - {"__pycache__", "node_modules"})
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))
