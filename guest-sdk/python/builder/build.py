"""Builds a project into a component: python build.py PROJECT ENTRY OUT.wasm WIT_FOLDER."""

import ast
import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import packages
import tzdata  # type: ignore[import-untyped]

HERE = Path(__file__).parent
# Two interfaces are called `types`, as is a module of the standard library.
NAMES = ["stepwell:task/types@1.0.0=wire", "wasi:http/types@0.2.9=http_types"]
WORLD = ["--wit-path", "wit", "--world", "guest", *(f"--import-interface-name={name}" for name in NAMES)]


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


def late_imports(root: Path, entry: str) -> list[str]:
    """What the project's own modules import anywhere, in functions too, starting from the entry."""
    names = [entry]
    for name in names:
        stem = root.joinpath(*name.split("."))
        for path in filter(Path.is_file, [stem / "__init__.py", stem.with_name(f"{stem.name}.py")]):
            # The guest's newer Python is the judge of syntax.
            with suppress(SyntaxError, ValueError):
                package = ".".join(path.parent.relative_to(root).parts)
                names += [found for found in dict.fromkeys(imports_of(path, package)) if found not in names]
    return names[1:]


def imports_of(path: Path, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            module = ".".join(filter(None, [*base, node.module]))
            yield from filter(None, [module, *(f"{module}.{alias.name}".lstrip(".") for alias in node.names)])


def pack(archive: Path, sources: list[tuple[Path, list[Path]]]) -> None:
    """Of two files with one name, the first wins."""
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as modules:
        for root, paths in sources:
            for path in paths:
                name = path.relative_to(root).as_posix()
                if name not in modules.NameToInfo and path.suffix not in (".so", ".pyi"):
                    modules.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED, 1)


def main(project: Path, entry: Path, out: Path, wit: Path) -> None:
    root, stage, installed = entry.parent, out.with_name("stage"), out.with_name("packages")
    if entry.stem in sys.stdlib_module_names | {"stepwell"} or "." in entry.stem:
        raise SystemExit(f"error: {entry.name} cannot be imported under its name; call it handler.py")
    packages.install(project, installed)
    shutil.rmtree(stage, ignore_errors=True)
    shutil.copytree(wit, stage / "wit/deps/task")
    shutil.copy(HERE / "python.wit", stage / "wit")
    for name in ("stepwell_main.py", "stepwell_archive.py"):
        shutil.copy(HERE / name, stage)
    own, zones = own_files(root), Path(tzdata.__file__).parent
    bundled = [(folder.parent, list(files_in(folder))) for folder in (HERE.parent / "stepwell", zones)]
    pack(stage / "modules.zip", [bundled[0], (root, own), (installed, list(files_in(installed))), bundled[1]])
    (stage / "plan.json").write_text(json.dumps({"entry": entry.stem, "imports": late_imports(root, entry.stem)}))

    command = [str(Path(sys.executable).with_name("componentize-py")), *WORLD]
    command += ["componentize", "stepwell_main", "-p", ".", "-p", str(root), "-o", str(out)]
    # With none named, it would look for an environment of the user's to take packages from.
    variables = os.environ | {"VIRTUAL_ENV": sys.prefix, "RUST_BACKTRACE": "0"}
    built = subprocess.run(command, cwd=stage, env=variables, capture_output=True)
    report = json.loads(path.read_bytes()) if (path := stage / "report.json").exists() else {}
    inputs = own + [root / name for name in report.get("read", [])]
    Path(f"{out}.inputs").write_text("\n".join(map(str, inputs)), "utf-8")
    if built.returncode != 0:
        raise SystemExit(f"error: {report.get('error') or built.stderr.decode(errors='replace')}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
