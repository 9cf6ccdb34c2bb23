"""Turns Poetry's tables into a project that uv can resolve."""

import os
import re
from pathlib import Path
from typing import Any

from dependencies import Refusal
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from poetry.core.constraints.version import Version, VersionUnion
from poetry.core.factory import Factory
from poetry.core.packages.dependency import Dependency
from poetry.core.packages.directory_dependency import DirectoryDependency
from poetry.core.packages.vcs_dependency import VCSDependency

from resolving.guest import MARKERS
from resolving.locks import Lock
from resolving.uv import PYPI, Uv, inline


def dependencies(folder: Path) -> list[Dependency]:
    """Leaves out groups, extras and other platforms' dependencies."""
    try:
        package = Factory().create_poetry(folder, with_groups=False).package
    except Exception as error:
        raise Refusal(f"Poetry cannot read {folder / 'pyproject.toml'}: {error}") from None
    groups = [package.dependency_group("main")] if package.has_dependency_group("main") else []
    return [
        one
        for group in groups
        for one in group.dependencies_for_locking
        if not one.is_optional() and one.marker.validate(MARKERS | {"extra": ""})
    ]


def translate(project: Path, tables: dict[str, Any], lock: Lock | None, uv: Uv) -> tuple[list[Requirement], set[str]]:
    """Writes pyproject.toml in uv's scratch folder. Returns its requirements, and the names that have a source."""
    found = dependencies(project)
    # A folder's wheel does not say where its own dependencies come from.
    for one in found:
        if isinstance(one, DirectoryDependency) and (one.full_path / "pyproject.toml").exists():
            names = {known.name for known in found if has_source(known)}
            found += [inner for inner in with_sources(one.full_path) if inner.name not in names]
    named = {source["name"].lower(): source for source in tables.get("source", [])}
    public = uv.default_index() or PYPI
    pins = {}
    for one in found:
        locked = lock and lock.packages.get(one.name)
        if source := (one.source_name or (locked and locked.source_name) or "").lower():
            if source not in named and source != "pypi":
                raise Refusal(f"{one.name} has the source `{source}`, which no [[tool.poetry.source]] defines")
            pins[str(one.name)] = source
    ordered = _index_variables(named, public)
    uv.variables |= ordered
    if "UV_DEFAULT_INDEX" in ordered:
        # Poetry's own order holds, so pip's extra indexes must not outbid it.
        for name in ("UV_EXTRA_INDEX_URL", "UV_INDEX_STRATEGY"):
            uv.variables.pop(name, None)
    requirements = [_requirement(one, lock) for one in found]
    indexes = [
        {"name": _identifier(name), "url": named.get(name, {}).get("url", public), "explicit": True}
        for name in sorted({*pins.values()})
    ]
    sources = {name: {"index": _identifier(source)} for name, source in pins.items()}
    header = {"name": "stepwell-project", "version": "0", "dependencies": list(map(str, requirements))}
    taken = {index["name"] for index in indexes}
    indexes += [index for index in uv.project_settings.get("index", []) if index.get("name") not in taken]
    tool = {"uv": uv.project_settings | {"index": indexes, "sources": sources}}
    uv.write("pyproject.toml", f"project = {inline(header)}", f"tool = {inline(tool)}")
    uv.folder = uv.scratch
    return requirements, {one.name for one in found if has_source(one)}


def names_sources(tables: dict[str, Any]) -> bool:
    values = tables.get("dependencies", {}).values()
    specs = [spec for value in values for spec in (value if isinstance(value, list) else [value])]
    keys = {key for spec in specs if isinstance(spec, dict) for key in spec}
    return "source" in tables or bool(keys & {"file", "git", "path", "source", "url"})


def has_source(dependency: Dependency) -> bool:
    return bool(dependency.source_name or dependency.is_direct_origin())


def with_sources(folder: Path) -> list[Dependency]:
    is_poetry = b"tool.poetry" in (folder / "pyproject.toml").read_bytes()
    return list(filter(has_source, dependencies(folder))) if is_poetry else []


def _requirement(dependency: Dependency, lock: Lock | None) -> Requirement:
    extras = f"[{','.join(sorted(dependency.extras))}]" if dependency.extras else ""
    if isinstance(dependency, VCSDependency):
        # Poetry also takes git's short form, `git@host:path`.
        url = re.sub(r"^([^/:]+@[^/:]+):", r"ssh://\1/", dependency.source)
        revision = dependency.branch or dependency.tag or dependency.rev
        url += f"@{revision}" if revision else ""
        url += f"#subdirectory={dependency.directory}" if dependency.directory else ""
        return Requirement(f"{dependency.name}{extras} @ git+{url}")
    if path := getattr(dependency, "full_path", None):
        return Requirement(f"{dependency.name}{extras} @ {path.resolve().as_uri()}")
    if isinstance(dependency.constraint, VersionUnion) and "|" in dependency.pretty_constraint:
        # A standard requirement has no "or". The locked version's alternative stands for it, or else the highest.
        locked, ranges = lock and lock.packages.get(dependency.name), dependency.constraint.ranges
        fitting = [one for one in ranges if locked and locked.version and one.allows(Version.parse(locked.version))]
        dependency = dependency.with_constraint((fitting or ranges)[-1])
    return Requirement(dependency.base_pep_508_name)


def _identifier(name: str) -> str:
    return canonicalize_name(re.sub(r"[^\w.-]", "-", name))


def _index_variables(named: dict[str, Any], public: str) -> dict[str, str]:
    """Orders the indexes as Poetry does: the primary ones, or else PyPI, and then the supplemental ones."""
    variables, primary, supplemental = {}, [], []
    for name, source in named.items():
        index = f"{_identifier(name)}={source.get('url', public)}"
        priority = source.get("priority", "supplemental" if source.get("secondary") else "primary")
        if priority in ("primary", "default"):
            primary.append(index)
        elif priority != "explicit":
            supplemental.append(index)
        key = _identifier(name).upper().replace("-", "_")
        for part in ("USERNAME", "PASSWORD"):
            if value := os.environ.get(f"POETRY_HTTP_BASIC_{key}_{part}"):
                variables[f"UV_INDEX_{key}_{part}"] = value
    if primary or supplemental:
        *earlier, last = (primary or [public]) + supplemental
        variables |= {"UV_DEFAULT_INDEX": last} | ({"UV_INDEX": " ".join(earlier)} if earlier else {})
    return variables
