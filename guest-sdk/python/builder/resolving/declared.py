"""Finds where a project declares its dependencies, and prepares that as uv's input."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dependencies import Refusal, Watched
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from resolving import locks, native, poetry_tables, requirement_files
from resolving.guest import MARKERS
from resolving.uv import PYPI, Uv


@dataclass
class Declared:
    path: Path
    arguments: list[str]
    """Name uv's input."""
    requirements: list[Requirement]
    lock: locks.Lock | None
    unpinned: list[str] | None = None
    """Replace `arguments` where the input is itself a lock, and pydantic's version must change."""
    index_lines: list[str] = field(default_factory=list)
    hashes: dict[str, set[str]] = field(default_factory=dict)
    with_source: set[str] = field(default_factory=set)
    """The packages whose source in Poetry's tables is honoured."""
    is_standard: bool = False
    """Whether the dependencies are under [project], which is all that release 1 read."""
    empty_lock: locks.Lock | None = None
    """A lock file that locks none of the dependencies. It chooses nothing, but the user must hear of it."""


def fits_guest(requirement: Requirement) -> bool:
    return requirement.marker is None or requirement.marker.evaluate(MARKERS | {"extra": ""})


def read(project: Path, workspace: Path, path: Path, uv: Uv, watched: Watched) -> Declared:
    if path.name == "Pipfile":
        raise Refusal(f"the build does not read {path}; run `pipenv requirements > requirements.txt`")
    if path.name == "requirements.txt":
        return _from_requirements(path, uv, watched)
    manifest = watched.toml(path)
    header, tools = manifest.get("project", {}), manifest.get("tool", {})
    listed = header.get("dependencies", [])
    requirements = [one for text in listed for one in _parse(text, path)]
    lock, lines, empty = _choose_lock(project, workspace, requirements, watched)
    index_lines = _use_indexes(lines, uv)
    _check_other_indexes(path, tools, uv)
    tables = tools.get("poetry", {})
    has_sources = any(
        watched.toml(folder / "pyproject.toml").get("tool", {}).get("uv", {}).get("sources")
        for folder in (project, workspace)
    )
    is_on_uv = has_sources or (lock and lock.path.name == "uv.lock")
    is_on_poetry = (poetry_tables.names_sources(tables) and not is_on_uv) if listed else "dependencies" in tables
    if is_on_poetry:
        requirements, with_source = poetry_tables.translate(project, tables, lock, uv)
        declared = Declared(path, ["pyproject.toml"], requirements, lock, with_source=with_source)
        declared.is_standard = bool(listed)
        # `uv run` leaves an empty lock in a project that is on Poetry's tables.
        declared.empty_lock = next((one for one in empty if listed or one.path.name != "uv.lock"), None)
        return declared
    if has_sources or not listed:
        if "name" not in header or not ("version" in header or "version" in header.get("dynamic", [])):
            raise Refusal(f"uv needs a `name` and a `version` under [project] in {path}")
        arguments = [str(path)]
    else:
        arguments = [uv.write("dependencies.txt", *listed)]
    arguments += [uv.write("indexes.txt", *index_lines)] if index_lines else []
    declared = Declared(path, arguments, requirements, lock, index_lines=index_lines, is_standard=bool(listed))
    declared.empty_lock = next(iter(empty), None)
    return declared


def _choose_lock(
    project: Path, workspace: Path, requirements: list[Requirement], watched: Watched
) -> tuple[locks.Lock | None, list[requirement_files.Line], list[locks.Lock]]:
    """Returns the lock, the lines of the file of requirements that applies, and the empty locks that came first."""
    empty: list[locks.Lock] = []
    for lock in locks.find(project, workspace, watched):
        if lock.packages:
            return lock, [], empty
        empty.append(lock)
    # A file of requirements beside pyproject.toml says where the dependencies come from, if it names one of them.
    names = {canonicalize_name(one.name) for one in requirements}
    for path in (project / "requirements.lock", project / "requirements.txt"):
        try:
            lines = list(requirement_files.read(path, watched))
            lock = locks.of_requirements(path, lines, watched)
        except Refusal:
            # The file may be absent, or meant for something else.
            continue
        if names & lock.packages.keys():
            return lock, lines, empty
        if names & {canonicalize_name(line.requirement.name) for line in lines if line.requirement}:
            return None, lines, empty
        # A requirements.txt that lists other packages is no lock of this project's.
        if not lock.packages and not any(line.requirement for line in lines):
            empty.append(lock)
        elif names and path.suffix == ".lock":
            empty.append(lock._replace(packages={}))
    return None, [], empty


def _use_indexes(lines: list[requirement_files.Line], uv: Uv) -> list[str]:
    """Returns the lines that choose indexes."""
    uv.adopt_pip_settings(next((line.value for line in reversed(lines) if line.option == "--index-url"), ""))
    return [line.text for line in lines if line.option in requirement_files.INDEX_OPTIONS]


def _parse(text: str, path: Path) -> list[Requirement]:
    try:
        return list(filter(fits_guest, [Requirement(text)]))
    except InvalidRequirement as error:
        # uv and pip also take a bare path or URL.
        if "/" in text and not text.startswith("-"):
            return []
        raise Refusal(f"`dependencies` in {path} has an invalid entry: {error}") from None


def workspace_of(project: Path, watched: Watched) -> tuple[Path, set[Path]]:
    """Returns the root and the members of the uv workspace that the project is in, or else the project and none."""
    for folder in (project, *project.parents):
        table = watched.toml(folder / "pyproject.toml", {}).get("tool", {}).get("uv", {}).get("workspace")
        if table is not None:
            members, excluded = (
                {
                    match.resolve()
                    for pattern in table.get(key, [])
                    if Path(pattern).parts
                    for match in folder.glob(pattern)
                }
                for key in ("members", "exclude")
            )
            members = members - excluded | {folder}
            return (folder, members) if project in members else (project, set())
    return project, set()


def _check_other_indexes(path: Path, tools: dict[str, Any], uv: Uv) -> None:
    known = " ".join([PYPI, uv.default_index(), uv.variables.get("UV_EXTRA_INDEX_URL", ""), *uv.flags])
    known += f" {uv.variables.get('UV_INDEX', '')} {tools.get('uv', {}).get('index', '')}"
    for tool, key in (("pdm", "source"), ("rye", "sources")):
        for source in tools.get(tool, {}).get(key, []):
            # The part before `@` may hold credentials.
            if source.get("url", "").split("://")[-1].split("@")[-1].rstrip("/") not in known:
                where = f"the index `{source.get('name')}` under [[tool.{tool}.{key}]] in {path}"
                raise Refusal(f"the build cannot use {where}; name it under [[tool.uv.index]] too")


def _from_requirements(path: Path, uv: Uv, watched: Watched) -> Declared:
    lines = list(requirement_files.read(path, watched))
    declared = Declared(path, [str(path)], [], None, index_lines=_use_indexes(lines, uv))
    is_frozen = False
    for line in lines:
        if line.requirement and fits_guest(line.requirement):
            name = canonicalize_name(line.requirement.name)
            declared.requirements += [] if line.is_constraint else [line.requirement]
            declared.hashes.setdefault(name, set()).update(line.hashes)
            is_frozen |= name == "pydantic-core" and bool(requirement_files.pin_of(line.requirement))
    # Nobody pins pydantic-core by hand, so `pip freeze` or a compiler wrote the file.
    if is_frozen:
        loose = {*native.PINS, *native.NEEDED_BY_PYDANTIC}
        kept = [line for line in lines if not line.requirement or canonicalize_name(line.requirement.name) not in loose]
        wanted = [line.text for line in kept if not line.is_constraint]
        wanted += [
            f"{one.name}[{','.join(one.extras)}]"
            for one in declared.requirements
            if canonicalize_name(one.name) in loose
        ]
        limits = [line.text for line in kept if line.is_constraint]
        if watched.read(ranges := path.with_suffix(".in")) is not None:
            found = [line.requirement for line in requirement_files.read(ranges, watched) if line.requirement]
            limits += [f"{one.name}{one.specifier}" for one in found if canonicalize_name(one.name) in loose]
        declared.unpinned = [uv.write("unpinned.txt", *wanted), "--constraints", uv.write("limits.txt", *limits)]
    return declared
