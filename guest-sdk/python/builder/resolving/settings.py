"""Reads the user's settings for uv and for pip."""

import ast
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from dependencies import Refusal, Watched

Table = dict[str, Any]
# These are about the user's own uv and Python, which the build does not use.
_UNWANTED = {"required-version", "python", "python-version", "python-platform", "prefix", "target"}
# uv reads these from pyproject.toml even when it is given another file of settings, where it refuses them.
_OF_PROJECT = {"build-backend", "conflicts", "default-groups", "dependency-groups", "dev-dependencies", "environments"}
_OF_PROJECT |= {"managed", "package", "required-environments", "sources", "workspace"}
# A change to one of these variables or files can change what is installed.
_VARIABLES = ["CONFIG_FILE", "CONSTRAINT", "EXTRA_INDEX_URL", "FIND_LINKS", "INDEX_URL"]
_UV_VARIABLES = ["DEFAULT_INDEX", "EXCLUDE_NEWER", "INDEX", "INDEX_STRATEGY", "LOCKED", "NO_SOURCES", "OVERRIDE"]
_PIP_FOLDERS = ["/etc", "/etc/xdg/pip", "~/.pip", "~/Library/Application Support/pip"]


def watch(project: Path, watched: Watched) -> None:
    for name in [*_VARIABLES, *_UV_VARIABLES]:
        watched.variable(f"UV_{name}")
    for name in [*_VARIABLES, "NO_INDEX"]:
        watched.variable(f"PIP_{name}")
    for folder in [*_PIP_FOLDERS, str(_user_folder() / "pip")]:
        watched.read(Path(os.path.expanduser(folder), "pip.conf"))
    if named := os.environ.get("PIP_CONFIG_FILE"):
        watched.read(project / named)


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def of_uv(project: Path, workspace: Path, watched: Watched) -> list[tuple[Path, Table]]:
    """Returns each table with its folder: the nearest one from the workspace up, the user's and the system's."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [((project / named).parent, watched.toml(project / named))]
    found = []
    for folder in (workspace, *workspace.parents):
        tools = watched.toml(folder / "pyproject.toml", {}).get("tool", {})
        if table := watched.toml(folder / "uv.toml") or tools.get("uv"):
            found.append((folder, table))
            break
    return found + [(folder, watched.toml(folder / "uv.toml")) for folder in (_user_folder() / "uv", Path("/etc/uv"))]


def has_unwanted(tables: list[tuple[Path, Table]]) -> bool:
    return any(_UNWANTED & {*table, *table.get("pip", {})} for _, table in tables)


def wanted(tables: list[tuple[Path, Table]]) -> Table:
    """Merges the tables as uv does, with absolute paths."""
    merged: Table = {}
    for folder, table in tables:
        _merge(merged, table, folder)
    return merged


def _merge(merged: Table, table: Table, folder: Path) -> None:
    def absolute(place: Any) -> Any:
        if isinstance(place, dict):
            return place | {"url": absolute(place["url"])}
        if isinstance(place, list):
            return list(map(absolute, place))
        return place if "://" in place else str(folder / place)

    for key in table.keys() - _UNWANTED - _OF_PROJECT:
        is_place = key in ("cache-dir", "extra-index-url", "find-links", "index", "index-url")
        value = absolute(table[key]) if is_place else table[key]
        if key == "pip":
            _merge(merged.setdefault(key, {}), value, folder)
        elif isinstance(value, list):
            merged[key] = merged.get(key, []) + value
        else:
            merged.setdefault(key, value)


def of_pip(project: Path) -> dict[str, str]:
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    listed = subprocess.run(command, cwd=project, capture_output=True, text=True)
    if listed.returncode != 0:
        raise Refusal(f"pip's configuration cannot be read: {listed.stdout}{listed.stderr}".strip())
    values = dict(line.split("=", 1) for line in listed.stdout.splitlines() if "=" in line)
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for key, value in values.items()
        if key.startswith(section)
    }
