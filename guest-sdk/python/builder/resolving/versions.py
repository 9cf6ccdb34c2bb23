"""Chooses each package's version: the lock's, or else the newest, and the pydantic that the prebuilt library fits."""

import os
import re
import tomllib
from collections.abc import Container, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from dependencies import Refusal
from packaging.utils import canonicalize_name
from packaging.version import Version

from resolving import native
from resolving.declared import Declared
from resolving.locks import Lock, Locked, hosts_of, is_from_index
from resolving.uv import Failed, Uv, inline

# Each package's table in a pylock.toml, by its name.
Resolution = dict[str, dict[str, Any]]
# The build supplies the SDK. On an index, these names might be a stranger's.
SDK_NAMES = ["stepwell", "stepwell-sdk"]
_PLAIN = ["--no-universal", "--no-all-extras", "--deps"]


class Resolver:
    def __init__(self, declared: Declared, uv: Uv, only_wheels: bool) -> None:
        self._declared, self._uv = declared, uv
        self._flags = [*_PLAIN, *["--only-binary=:all:"] * only_wheels]
        self._arguments = declared.arguments
        self._overrides: list[str] = []
        self.notes: list[str] = []

    def resolve(self) -> Resolution:
        declared, lock = self._declared, self._declared.lock
        try:
            found = self._compile(lock.packages if lock else {}, [])
            if lock and (commits := list(self._locked_commits(found, lock))):
                self._overrides = ["--overrides", self._uv.write("commits.txt", *commits)]
                found = self._compile(lock.packages, [])
        except Failed as failure:
            raise Refusal(f"the dependencies in {declared.path} cannot be resolved:\n{failure}") from None
        if lock:
            self._compare(found, lock)
        found = self._fit_prebuilt(found)
        if not lock and declared.empty_lock:
            self._compare(found, declared.empty_lock)
        return found

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        """Only uv's text format says what needs each package. The project itself is the empty name."""
        text = self._run("via.txt", "--annotation-style", "line", "--no-header", "--annotate").read_text("utf-8")
        rows = re.findall(r"(?m)^([\w.-]+)[ =].*(?:\n.*--hash.*)*\s+# via (.*)", text)
        return {
            name: ["" if " " in one else one for one in via.split(", ") if not one.startswith(("-c ", "--override"))]
            for name, via in rows
        }

    def dependents(self, name: str, avoiding: Container[str] = ()) -> list[str] | None:
        """Returns the shortest chain of packages that leads from the project to this one, if there is one."""
        chains, seen = [[name]], {name}
        for chain in chains:
            # A folder that is named by its path has no row.
            parents = self._parents.get(chain[0], [""])
            if "" in parents:
                return chain[:-1]
            chains += [[one, *chain] for one in parents if one not in seen and one not in avoiding]
            seen.update(parents)
        return None

    def _run(self, output: str, *more: str) -> Path:
        uv = self._uv
        excluded = uv.write("excluded.txt", *SDK_NAMES)
        more += (*self._flags, *self._overrides, "--excludes", excluded, "--constraints", str(uv.scratch / "pins.txt"))
        uv.run("compile", *self._arguments, *more, "--output-file", str(uv.scratch / output))
        return uv.scratch / output

    def _compile(self, preferred: dict[str, Locked], pins: list[str]) -> Resolution:
        """uv keeps the versions and commits that it finds in its output file, wherever the ranges allow them."""
        rows = [
            {"name": name} | ({"vcs": one.git} if one.git else {"version": one.version})
            for name, one in preferred.items()
            if one.git or one.version
        ]
        self._uv.write("pylock.toml", 'lock-version = "1.0"', 'created-by = "stepwell"', f"packages = {inline(rows)}")
        self._uv.write("pins.txt", *pins)
        packages = tomllib.loads(self._run("pylock.toml").read_text("utf-8")).get("packages", [])
        self._uv.write("via.txt", *(f"{one['name']}=={one['version']}" for one in packages if is_from_index(one)))
        return {package["name"]: package for package in packages}

    def _locked_commits(self, found: Resolution, lock: Lock) -> Iterator[str]:
        """uv keeps no commit for a source with `branch` or `tag`, so one that has moved needs an override."""
        for name, package in found.items():
            vcs, locked = package.get("vcs"), lock.packages[name].git if name in lock.packages else None
            is_same_source = vcs and locked and vcs.get("requested-revision") == locked.get("requested-revision")
            if vcs and locked and is_same_source and vcs["commit-id"] != locked["commit-id"]:
                text = self._run("via.txt", "--no-strip-extras").read_text("utf-8")
                extras = re.search(rf"(?m)^{name}(\[.*?\]) @", text)
                yield f"{name}{extras[1] if extras else ''} @ {git_url(vcs | {'commit-id': locked['commit-id']})}"

    def _compare(self, found: Resolution, lock: Lock) -> None:
        changed, added = [], []
        for name, package in found.items():
            locked = lock.packages.get(name)
            if locked is None:
                added.append(f"{name} {package.get('version', '')}".strip())
            elif is_from_index(package) and not locked.is_from_index:
                problem = f"{lock.path} takes {name} from a folder, a repository or a URL, and the build finds no such"
                raise Refusal(f"{problem} source for it; name the source in pyproject.toml, or {lock.command}")
            elif self._has_left_its_index(package, locked):
                problem = f"{lock.path} takes {name} from an index that the build's settings do not lead to"
                raise Refusal(f"{problem}; name that index under [[tool.uv.index]], or {lock.command}")
            elif locked.git and (commit := package.get("vcs", {}).get("commit-id")) != locked.git["commit-id"]:
                changed.append(f"{name} {commit or 'from elsewhere'} in place of {locked.git['commit-id']}")
            elif is_from_index(package) and Version(package["version"]) != Version(locked.version or "0"):
                changed.append(f"{name} {package['version']} in place of {locked.version}")
        is_stale = self._is_stale(lock)
        is_strict = os.environ.get("UV_LOCKED", "").lower() in ("1", "true", "yes", "on")
        # `uv run` goes on with a stale lock, and so did release 1.
        if is_stale and ((is_strict and (changed or added)) or (changed and not self._declared.is_standard)):
            problem = f"{lock.path} is out of date: the project needs {', '.join(changed + added)}"
            raise Refusal(f"{problem}; {lock.command}")
        if changed and not is_stale:
            problem = f"{lock.path} cannot be honoured: the build would get {', '.join(changed)}"
            raise Refusal(f"{problem}; {lock.command}, and check that the index has the locked version for Python 3.14")
        if is_stale and (changed or added):
            self._check_available(found, lock)
            problem = f"{lock.path.name} is out of date, so the build uses {', '.join(changed + added)}"
            self.notes.append(f"{problem}; {lock.command}")
        elif added:
            self.notes.append(f"the handler also needs {', '.join(added)}, which {lock.path.name} does not have")

    def _check_available(self, found: Resolution, lock: Lock) -> None:
        """A stale lock excuses a version that no longer fits. One that the indexes lack may be a private package's,
        whose name a stranger has taken."""
        ranges = {str(canonicalize_name(one.name)): one.specifier for one in self._declared.requirements}
        pins = [
            f"{name}=={locked.version}"
            for name, locked in lock.packages.items()
            if name in found and is_from_index(found[name]) and locked.version
            if Version(found[name]["version"]) != Version(locked.version)
            if name not in ranges or ranges[name].contains(locked.version, prereleases=True)
        ]
        if not pins:
            return
        uv = self._uv
        flags = ["--no-deps", "--no-universal", "--excludes", str(uv.scratch / "excluded.txt")]
        try:
            uv.run("compile", *self._arguments, uv.write("replaced.txt", *pins), *flags)
        except Failed as failure:
            problem = f"{lock.path} has a version that the build's indexes lack"
            remedy = f"name its index under [[tool.uv.index]], or {lock.command}"
            raise Refusal(f"{problem}; {remedy}:\n{failure}") from None

    def _has_left_its_index(self, package: dict[str, Any], locked: Locked) -> bool:
        """A mirror may serve a private package only where the lock's hashes vouch for it."""
        hosts = hosts_of([*package.get("wheels", []), *filter(None, [package.get("sdist")])])
        return bool(hosts and locked.private_hosts and not hosts & locked.private_hosts and not self.hashes(package))

    def _is_stale(self, lock: Lock) -> bool:
        for requirement in self._declared.requirements:
            name = canonicalize_name(requirement.name)
            locked = lock.packages.get(name)
            if name not in SDK_NAMES and (
                not locked or (locked.version and not requirement.specifier.contains(locked.version, prereleases=True))
            ):
                return True
        return not lock.packages

    def _fit_prebuilt(self, first: Resolution) -> Resolution:
        """This is a second pass, since a pin from the start would turn `pydantic<2.5` into pydantic 1, or refuse 1."""
        unfit = [name for name in native.PREBUILT & first.keys() if first[name].get("version") != native.PINS[name]]
        if not unfit:
            return first
        declared, lock = self._declared, self._declared.lock
        ours = {name: version for name, version in native.PINS.items() if name in first}
        if "pydantic-core" not in first:
            ours.pop("pydantic", None)
        pins = [f"{name}=={version}" for name, version in ours.items()]
        versions = {name: one["version"] for name, one in first.items() if is_from_index(one)}
        locked_in = lock.path.name if lock else declared.unpinned and declared.path.name
        if lock:
            loose = ours.keys() | native.NEEDED_BY_PYDANTIC
            pins += [f"{name}=={versions[name]}" for name in (versions.keys() & lock.packages.keys()) - loose]
        self._arguments = declared.unpinned or declared.arguments
        preferred = {
            name: Locked(name, one.get("version"), set(), [], git=one.get("vcs")) for name, one in first.items()
        }
        try:
            found = self._compile(preferred, pins)
        except Failed as failure:
            names = sorted(name.removesuffix("-core") for name in unfit)
            wanted = " and ".join(f"{name} {native.PINS[name]}" for name in names)
            problem = f"a handler can use only {wanted}, whose native code Stepwell supplies"
            remedy = f"change the ranges in {declared.path}, or the packages that exclude it, to allow that version"
            raise Refusal(f"{problem}; {remedy}:\n{failure}") from None
        changed = [
            f"{name} {found[name]['version']} in place of {version}"
            for name, version in versions.items()
            if name in found and found[name].get("version", version) != version
        ]
        if locked_in:
            reason = "since Stepwell's prebuilt native code needs that"
            self.notes.append(f"the build departs from {locked_in}, {reason}: it uses {', '.join(changed)}")
        declared.hashes = {
            name: hashes for name, hashes in declared.hashes.items() if found.get(name) == first.get(name)
        }
        return found

    def hashes(self, package: dict[str, Any]) -> set[str]:
        """Returns the hashes that the project's files allow, or none if they do not say."""
        lock = self._declared.lock
        locked = lock and lock.packages.get(package["name"])
        if locked and locked.version and Version(locked.version) == Version(package.get("version", locked.version)):
            return locked.hashes
        return self._declared.hashes.get(package["name"], set())


def git_url(vcs: dict[str, str]) -> str:
    inner = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
    return f"git+{vcs['url']}@{vcs['commit-id']}{inner}"
