"""Installs what was resolved: a file of each package, and for a folder of the user's only its metadata."""

import ast
import re
import shutil
import sys
import tempfile
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from dependencies import Refusal, Watched
from packaging.utils import canonicalize_name

from resolving import declared, native, poetry_tables
from resolving.locks import hashes_of, is_from_index
from resolving.uv import Failed, Uv
from resolving.versions import Resolver, git_url

Package = dict[str, Any]
# A package that needs a compiler then fails at once, and one with an optional library is built without it.
_NO_COMPILERS = dict.fromkeys(["CC", "CXX", "CARGO", "RUSTC"], "false") | {"MATURIN_NO_INSTALL_RUST": "1"}
# These name paths and times of the machine that installed the package.
_TRACES = ["direct_url.json", "uv_cache.json", "uv_build.json"]


def install(
    project: Path, declaration: Path, target: Path, edition: int, watched: Watched
) -> tuple[dict[str, str], list[str]]:
    """Returns the notes for the user, after the places of the user's own packages, as `Installed.local` has them."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace, members = declared.workspace_of(project, watched)
        uv = Uv(project, workspace, Path(scratch).resolve(), watched)
        found = declared.read(project, workspace, declaration, uv, watched)
        try:
            return Installer(found, uv, target, watched, only_wheels=False).install(members)
        except Refusal as refusal:
            if found.lock or not found.is_standard or edition != 1:
                raise
            # Release 1 passed over every version that has no wheel.
            shutil.rmtree(target)
            target.mkdir()
            try:
                local, notes = Installer(found, uv, target, watched, only_wheels=True).install(members)
            except Refusal:
                raise refusal from None
        versions = ", ".join(sorted(f"{one.name} {one.version}" for one in distributions(path=[str(target)])))
        return local, [f"the newest versions cannot be used, so the build takes the newest wheels: {versions}", *notes]


class Installer:
    def __init__(self, found: declared.Declared, uv: Uv, target: Path, watched: Watched, only_wheels: bool) -> None:
        self._declared, self._uv, self._target, self._watched = found, uv, target, watched
        self._resolver = Resolver(found, uv, only_wheels)

    def install(self, members: set[Path]) -> tuple[dict[str, str], list[str]]:
        try:
            resolution = self._resolver.resolve()
        except Refusal as refusal:
            # The fault may lie in a folder that the project depends on, and `stepwell dev` must see it mended.
            for path in re.findall(r"file://([^\s`]+)", str(refusal)):
                self._watched.read(Path(unquote(path), "pyproject.toml"))
            raise
        self._check_members(members, resolution)
        folders = [package for package in resolution.values() if "directory" in package]
        for package in folders:
            self._check_folder(package, resolution)
        spare = [*self._leave_out_native(resolution), *self._leave_out_threaded(resolution)]
        fetched = [package for name, package in resolution.items() if package not in folders and name not in spare]
        lines = [(package, *self._choose(package)) for package in fetched]
        if wheels := [line for _, line, is_wheel in lines if is_wheel]:
            try:
                self._run(self._target, wheels)
            except Failed as failure:
                raise Refusal(f"the dependencies in {self._declared.path} cannot be installed:\n{failure}") from None
        for package, line, is_wheel in lines:
            if not is_wheel:
                self._build(package, line)
        local = {path: name for package in folders for path, name in self._link(package).items()}
        self._tidy()
        return local, self._resolver.notes

    def _check_members(self, members: set[Path], resolution: dict[str, Package]) -> None:
        for folder in sorted(members):
            name = self._watched.toml(folder / "pyproject.toml", {}).get("project", {}).get("name", "")
            if (package := resolution.get(canonicalize_name(name))) and is_from_index(package):
                problem = f"{name} is the workspace's member in {folder}, and would come from an index"
                raise Refusal(f"{problem}; add `{name} = {{ workspace = true }}` under [tool.uv.sources]")

    def _run(self, target: Path, lines: list[str], *more: str, python: Path | None = None) -> None:
        listed = self._uv.write("chosen.txt", *self._declared.index_lines, *lines)
        more += ("--no-deps", "--no-compile-bytecode", "--no-require-hashes", "--link-mode", "copy")
        # An override in the project's settings would otherwise replace a chosen file.
        more += ("--overrides", self._uv.write("overrides.txt", *(line for line in lines if " @ " in line)))
        self._uv.run("install", "-r", listed, "--target", str(target), *more, python=python, variables=_NO_COMPILERS)

    def _native(self, package: Package) -> str:
        name = package["name"]
        return native.refusal(
            name, package.get("version", ""), self._resolver.dependents(name, native.WORK_WITHOUT) or []
        )

    def _leave_out_native(self, resolution: dict[str, Package]) -> list[str]:
        """Refuses the native package that is nearest to the project, unless the project can do without them all."""
        chains = {
            name: self._resolver.dependents(name, native.WORK_WITHOUT)
            for name, package in resolution.items()
            if package.get("wheels") and name not in native.PREBUILT | native.OPTIONAL
            if not any(_is_pure(self._url(wheel)) for wheel in package["wheels"])
        }
        if needed := [(len(chain), name) for name, chain in chains.items() if chain is not None]:
            raise Refusal(self._native(resolution[min(needed)[1]]))
        if chains:
            self._resolver.notes.append(native.omission(list(chains), sorted(native.WORK_WITHOUT & resolution.keys())))
        return list(chains)

    def _leave_out_threaded(self, resolution: dict[str, Package]) -> list[str]:
        present = sorted(native.THREADED & resolution.keys())
        spare = [name for name in present if self._resolver.dependents(name, native.WORK_WITHOUT) is None]
        if spare:
            self._resolver.notes.append(f"these packages need threads, and are left out: {', '.join(spare)}")
        return spare

    def _url(self, file: dict[str, Any]) -> str:
        url: str = file.get("url") or (self._uv.scratch / file["path"]).resolve().as_uri()
        return url

    def _choose(self, package: Package) -> tuple[str, bool]:
        """Returns a requirement for one file of the package, and whether that is a wheel."""
        name = package["name"]
        if vcs := package.get("vcs"):
            return f"{name} @ {git_url(vcs)}", False
        allowed = self._resolver.hashes(package)
        files = [*package.get("wheels", []), *(package[key] for key in ("sdist", "archive") if key in package)]
        vouched = [file for file in files if hashes_of(file) & allowed]
        if name in native.PREBUILT and vouched and not any(_is_wheel(self._url(file)) for file in vouched):
            # A lock for an older Python has no wheel for the guest's. Its sdist shows that the index is the same.
            vouched, allowed = [], set()
        files = vouched or files
        file = min(files, key=lambda file: (not _is_wheel(self._url(file)), not _is_pure(self._url(file))))
        url = self._url(file)
        if _is_wheel(url) and not _is_pure(url) and name not in native.PREBUILT | native.OPTIONAL:
            raise Refusal(self._native(package))
        if url.startswith("file:"):
            self._watched.read(Path(unquote(urlsplit(url).path)))
        url += f"#subdirectory={file['subdirectory']}" if "subdirectory" in file else ""
        hashes = sorted(hashes_of(file) & allowed if allowed else hashes_of(file))
        if allowed and not hashes:
            source = self._declared.lock.path if self._declared.lock else self._declared.path
            problem = f"the hash of {Path(urlsplit(url).path).name} is not among those in {source}"
            raise Refusal(f"{problem}; check that the build uses the index that the file was made with")
        return f"{name} @ {url}" + "".join(f" --hash={one}" for one in hashes[:1]), _is_wheel(url)

    def _build(self, package: Package, line: str) -> None:
        name = package["name"]
        # uv takes a wheel with a platform's tag only for the interpreter that built it.
        is_optional = name in native.OPTIONAL
        try:
            # A wheel that was built without a compiler must not reach the user's own environments.
            self._run(self._target, [line], "--no-cache", python=Path(sys.executable) if is_optional else None)
        except Failed as failure:
            problem = f"{name} has no wheel for Python 3.14, and its source did not build as pure Python"
            raise Refusal(f"{failure}\n{problem}. If the cause above is a compiler, {self._native(package)}") from None
        if not is_optional and not all(map(_has_pure_tag, distributions(name=name, path=[str(self._target)]))):
            raise Refusal(self._native(package))

    def _folder(self, package: Package) -> Path:
        return (self._uv.scratch / str(package["directory"]["path"])).resolve()

    def _check_folder(self, package: Package, resolution: dict[str, Package]) -> None:
        folder = self._folder(package)
        for name in ("setup.py", "setup.cfg", "requirements.txt"):
            self._watched.read(folder / name)
        if "poetry" not in self._watched.toml(folder / "pyproject.toml").get("tool", {}):
            return
        for one in poetry_tables.with_sources(folder):
            found = resolution.get(one.name, {})
            is_replaced = found.keys() & {"wheels", "sdist"} and one.name not in self._declared.with_source
            if is_replaced and (one.is_direct_origin() or not self._declared.lock):
                problem = f"the source of {one.name} in {folder / 'pyproject.toml'} is one that only Poetry reads"
                raise Refusal(f"{problem}; name it under [tool.uv.sources] there too")

    def _link(self, package: Package) -> dict[str, str]:
        """An editable install makes the folder's own build backend say where its modules are."""
        folder, links = self._folder(package), self._uv.scratch / "links" / package["name"]
        if self._watched.toml(folder / "pyproject.toml").get("tool", {}).get("uv", {}).get("package") is False:
            return {str(folder / "src" if (folder / "src").is_dir() else folder): ""}
        try:
            self._run(links, [f"--editable {folder.as_uri()}"])
        except Failed as failure:
            raise Refusal(f"the package {package['name']} in {folder} cannot be installed:\n{failure}") from None
        if not all(map(_has_pure_tag, distributions(path=[str(links)]))):
            raise Refusal(self._native(package))
        places: dict[str, str] = {}
        for file in [*links.glob("*.pth"), *links.glob("__editable__*_finder.py")]:
            text = file.read_text("utf-8")
            file.unlink()
            if file.suffix == ".pth":
                places |= {line: "" for line in text.splitlines() if Path(line).is_absolute()}
            elif mapping := re.search(r"(?m)^MAPPING\b.*?= (.*)", text):
                places |= {path: name.replace(".", "/") for name, path in ast.literal_eval(mapping[1]).items()}
        if not places and any(links.glob("_*.py")):
            problem = f"the build cannot tell where the modules of {package['name']} are in {folder}"
            raise Refusal(f"{problem}; set its build backend to make editable installs with a plain .pth file")
        shutil.copytree(links, self._target, dirs_exist_ok=True)
        for place in [place for place, name in places.items() if not name and Path(place).resolve() == folder]:
            # The folder also holds scripts and settings, and only its wheel tells them from its modules.
            del places[place]
            self._run(built := links.with_name(f"{links.name} built"), [folder.as_uri()])
            names = [path.name.removesuffix(".py") for path in built.iterdir() if (folder / path.name).exists()]
            places |= {str(folder / name): name for name in names if name.isidentifier() and name != "bin"}
        return places

    def _tidy(self) -> None:
        target = self._target
        if not (target / "bin/__init__.py").exists():
            shutil.rmtree(target / "bin", ignore_errors=True)
        traces = [path for name in _TRACES for path in target.glob(f"*.dist-info/{name}")]
        for path in [*filter(native.is_library, target.rglob("*")), *traces, target / ".lock"]:
            if path.is_file():
                path.unlink()
        for record in target.glob("*.dist-info/RECORD"):
            rows = record.read_text("utf-8").splitlines(keepends=True)
            record.write_text(
                "".join(row for row in rows if (target / row.rsplit(",", 2)[0].strip('"')).exists()), "utf-8"
            )


def _is_wheel(url: str) -> bool:
    return urlsplit(url).path.endswith(".whl")


def _is_pure(url: str) -> bool:
    return urlsplit(url).path.endswith("-none-any.whl")


def _has_pure_tag(package: Distribution) -> bool:
    return "-none-any" in (package.read_text("WHEEL") or "")
