"""Decides the entry's module name, and so the folder that the user's imports start from.

The entry's own folder is that root, as it is for a script, unless the code's imports need a folder above it.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dependencies import Refusal

SUPPLIED = sys.stdlib_module_names | {"stepwell", "tzdata"}
# The guest's Python is newer than the builder's, so `ast` could not read every module.
_NOT_CODE = re.compile(
    r"""#.*|'''(?:\\[\s\S]|[^\\])*?'''|\"\"\"(?:\\[\s\S]|[^\\])*?\"\"\"|'(?:\\.|[^\\'\n])*'|"(?:\\.|[^\\"\n])*"|\\\n"""
)
_IMPORT = re.compile(r"from[ \t]*([\w.]+)[ \t]*\bimport\b\s*(\([^)]*\)|[^;\n]*)|import[ \t]+([^;\n]*)")
_LINE = re.compile(r"(?m)^([ \t]*)(\S.*)")


class Name(NamedTuple):
    module: str
    root: Path
    has_bare_imports: bool
    """Whether the code imports the entry's neighbours without their package's name."""


def name(project: Path, entry: Path, packages: Path) -> Name:
    folder = entry.parent
    above = [parent for parent in folder.parents if parent.is_relative_to(project)]
    is_usable = entry.stem not in sys.stdlib_module_names | {"stepwell", "__main__"} and "." not in entry.stem
    root, found = folder, set()
    if above or (folder / "__init__.py").exists():
        found = imported(entry, [folder])
        wanted = {one for one in found if one not in SUPPLIED and not has(folder, one) and not has(packages, one)}
        roots = [parent for parent in above if any(has(parent, one) for one in wanted - {"."})]
        # `app/app.py` would take `app` for itself.
        if folder.name in found and folder.name == entry.stem and above:
            roots.append(folder.parent)
        if "." in found or (above and not is_usable) or (not above and folder.name in wanted):
            roots.append(_package_root(project, folder))
        root = min(roots, key=lambda path: len(path.parts), default=folder)
    parts = entry.with_suffix("").relative_to(root).parts
    if (root == folder and not is_usable) or any("." in part for part in parts):
        raise Refusal(f"{'/'.join(parts)}.py cannot be imported under its name; call it handler.py")
    if root != folder and parts[0] in sys.stdlib_module_names | {"stepwell"}:
        raise Refusal(f"the package `{parts[0]}` has the name of a built-in one; rename {root / parts[0]}")
    bare = {one for one in found - SUPPLIED - {".", parts[0]} if has(folder, one) and not has(packages, one)}
    return Name(".".join(parts).removesuffix(".__init__"), root, root != folder and bool(bare))


def _package_root(project: Path, folder: Path) -> Path:
    if project / "src" in folder.parents and not (project / "src/__init__.py").exists():
        return project / "src"
    inside = [parent for parent in folder.parents if project in parent.parents]
    packaged = [parent for parent in inside if (parent / "__init__.py").exists()]
    return packaged[-1].parent if packaged else folder.parent if (folder / "__init__.py").exists() else project


def has(root: Path, module: str) -> bool:
    """A folder counts only if it holds code."""
    return (root / f"{module}.py").is_file() or (module != "." and any((root / module).rglob("*.py")))


def imported(entry: Path, roots: list[Path]) -> set[str]:
    """Returns the top-level names that the entry imports, also through the modules under `roots`.

    A relative import that leaves its root gives `.`.
    """
    names, files = set(), [entry]
    for file in files:
        root = max((root for root in roots if root in file.parents), key=lambda root: len(root.parts))
        package = file.parent.relative_to(root).parts
        for module in _imports(file):
            level, parts = len(module) - len(module.lstrip(".")), module.lstrip(".").split(".")
            if level > len(package):
                names.add(".")
                continue
            if level:
                parts = [*package[: len(package) - level + 1], *parts]
            else:
                names.add(parts[0])
            stems = [base.joinpath(*parts[: end + 1]) for base in roots for end in range(len(parts))]
            paths = [path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py"))]
            files += [path for path in paths if path not in files and path.is_file()]
    return names


def _imports(file: Path) -> Iterator[str]:
    """Leaves out what the module can do without: imports under a `try`, or under an `if` at its top level."""
    code = _NOT_CODE.sub(" ", file.read_text("utf-8-sig", "replace"))
    guard = None
    for line in _LINE.finditer(code):
        depth = len(line[1])
        if guard is not None and depth > guard:
            continue
        is_guard = re.match(r"(try|except)\b" if depth else r"(try|except|if|elif|else)\b", line[2])
        guard = depth if is_guard else None
        if found := _IMPORT.match(code, line.start(2)):
            for one in re.findall(r"(?:^|[(,])\s*([\w.*]+)", found[2] or found[3] or ""):
                yield one if not found[1] else found[1] + ("" if found[1].endswith(".") else ".") + one
