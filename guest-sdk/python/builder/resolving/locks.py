"""Reads the versions, hashes and commits in a lock file, whichever tool wrote it."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from dependencies import Refusal, Watched
from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from resolving import requirement_files
from resolving.guest import MARKERS

Table = dict[str, Any]


class Locked(NamedTuple):
    name: str
    version: str | None
    hashes: set[str]
    markers: list[str]
    """Where a lock has several versions of a package, each is for the platforms that one of its markers fits."""
    is_from_index: bool = True
    git: Table | None = None
    """In the form that pylock.toml has."""
    source_name: str | None = None
    """The name of a source in Poetry's tables."""
    private_hosts: frozenset[str] = frozenset()
    """Where its files are, unless they are on PyPI. A folder is the empty name."""


class Lock(NamedTuple):
    path: Path
    command: str
    """What brings it up to date."""
    packages: dict[str, Locked]


def _git(url: str, revision: str | None, commit: str) -> Table:
    return {"type": "git", "url": url, "commit-id": commit} | ({"requested-revision": revision} if revision else {})


def _uv(lock: Table) -> Iterator[Locked]:
    for package in lock.get("package", []):
        source, git = package["source"], None
        if "git" in source:
            url = urlsplit(source["git"])
            query = dict(parse_qsl(url.query))
            revision = query.get("rev") or query.get("tag") or query.get("branch")
            git = _git(source["git"].split("#")[0].split("?")[0], revision, url.fragment)
        files = [*package.get("wheels", []), *filter(None, [package.get("sdist")])]
        hashes, markers = {file["hash"] for file in files if "hash" in file}, package.get("resolution-markers", [])
        locked = Locked(package["name"], package.get("version"), hashes, markers, "registry" in source, git)
        yield locked._replace(private_hosts=hosts_of(files) - {"files.pythonhosted.org"})


def hosts_of(files: list[Table]) -> frozenset[str]:
    return frozenset(urlsplit(file.get("url", "")).netloc.rpartition("@")[2] for file in files)


def _poetry(lock: Table) -> Iterator[Locked]:
    for package in lock.get("package", []):
        source, marker = package.get("source", {}), package.get("markers", "")
        marker = marker.get("main", "") if isinstance(marker, dict) else marker
        kind, reference = source.get("type", "legacy"), source.get("reference")
        files = package.get("files") or lock.get("metadata", {}).get("files", {}).get(package["name"], [])
        git = None
        if kind == "git":
            git = _git(source["url"], None if reference == "HEAD" else reference, source["resolved_reference"])
        hashes, index = {file["hash"] for file in files}, reference if kind == "legacy" else None
        yield Locked(package["name"], package["version"], hashes, [marker] * bool(marker), kind == "legacy", git, index)


def _pdm(lock: Table) -> Iterator[Locked]:
    for package in lock.get("package", []):
        git = _git(package["git"], package.get("ref"), package["revision"]) if "git" in package else None
        hashes, marker = {file["hash"] for file in package.get("files", [])}, package.get("marker")
        is_from_index = not package.keys() & {"git", "path", "url"}
        yield Locked(package["name"], package.get("version"), hashes, [marker] * bool(marker), is_from_index, git)


def _pipenv(lock: Table) -> Iterator[Locked]:
    for name, package in lock.get("default", {}).items():
        git = _git(package["git"], None, package["ref"]) if "git" in package else None
        version, is_from_index = package.get("version", "").lstrip("="), not package.keys() & {"git", "path", "file"}
        yield Locked(name, version or None, set(package.get("hashes", [])), [], is_from_index, git)


def hashes_of(file: Table) -> set[str]:
    return {f"{algorithm}:{digest}" for algorithm, digest in file.get("hashes", {}).items()}


def is_from_index(package: Table) -> bool:
    """For a package's table in a pylock.toml."""
    return not package.keys() & {"directory", "vcs", "archive"}


def _standard(lock: Table) -> Iterator[Locked]:
    for package in lock.get("packages", []):
        files = [package.get("sdist", {}), package.get("archive", {}), *package.get("wheels", [])]
        hashes, marker = set().union(*map(hashes_of, files)), package.get("marker")
        markers, git = [marker] * bool(marker), package.get("vcs")
        yield Locked(package["name"], package.get("version"), hashes, markers, is_from_index(package), git)


_FORMATS: dict[str, tuple[Callable[[Table], Iterator[Locked]], str]] = {
    "uv.lock": (_uv, "run `uv lock`"),
    "poetry.lock": (_poetry, "run `poetry lock`"),
    "pdm.lock": (_pdm, "run `pdm lock`"),
    "Pipfile.lock": (_pipenv, "run `pipenv lock`"),
    "pylock.toml": (_standard, "export it again"),
}


def _rank(package: Locked) -> tuple[bool, Version]:
    environment: dict[str, Any] = MARKERS | {"extras": frozenset(), "dependency_groups": frozenset()}
    fits = not package.markers or any(Marker(marker).evaluate(environment) for marker in package.markers)
    return fits, Version(package.version or "0")


def find(project: Path, workspace: Path, watched: Watched) -> Iterator[Lock]:
    """Yields the project's lock files in their order of precedence, even those that lock nothing."""
    for name, (reader, command) in _FORMATS.items():
        path = (workspace if name == "uv.lock" else project) / name
        if (data := watched.read(path)) is None:
            continue
        try:
            found = sorted(reader(json.loads(data) if name == "Pipfile.lock" else watched.toml(path)), key=_rank)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise Refusal(f"{path} cannot be read as a lock file ({error!r}); {command}") from None
        yield _lock(path, command, found)


def _lock(path: Path, command: str, packages: list[Locked]) -> Lock:
    return Lock(path, command, {canonicalize_name(package.name): package for package in packages})


def of_requirements(path: Path, lines: list[requirement_files.Line], watched: Watched) -> Lock:
    """Reads what `pip freeze` or a compiler wrote for the dependencies in pyproject.toml."""
    found = []
    for line in lines:
        if one := line.requirement:
            # Under conda, `pip freeze` gives the folder in which a public package was built.
            is_linked = one.url and not re.search(r"^file:.*_\d{10,}/work", one.url)
            if (version := requirement_files.pin_of(one)) or is_linked:
                markers = [str(one.marker)] if one.marker else []
                found.append(Locked(one.name, version, line.hashes, markers, not one.url))
        elif line.option in (None, "--editable"):
            place = line.value or line.text
            folder, egg = path.parent / place.partition("[")[0], re.search(r"egg=([\w.-]+)", place)
            name = watched.toml(folder / "pyproject.toml", {}).get("project", {}).get("name", folder.name)
            found.append(Locked(egg[1] if egg else name, None, set(), [], is_from_index=False))
    return _lock(path, "write it again", sorted(found, key=_rank))
