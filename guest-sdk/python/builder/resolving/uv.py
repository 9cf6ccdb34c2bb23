"""Runs uv, for the guest's Python and with the user's indexes."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from dependencies import Refusal, Watched
from uv import find_uv_bin

from resolving import guest, settings

PYPI = "https://pypi.org/simple"
# These would make uv resolve or install for something else than the guest.
_DROPPED = {"UV_PYTHON", "UV_MANAGED_PYTHON", "UV_PYTHON_PREFERENCE", "UV_PROJECT", "UV_WORKING_DIR", "UV_NO_EDITABLE"}
_DROPPED |= {"UV_COMPILE_BYTECODE", "UV_REQUIRE_HASHES", "UV_SYSTEM_PYTHON", "VIRTUAL_ENV"}
_CONNECTION = {
    "cert": ["SSL_CERT_FILE"],
    "client-cert": ["SSL_CLIENT_CERT"],
    "proxy": ["HTTP_PROXY", "HTTPS_PROXY"],
    "trusted-host": ["UV_INSECURE_HOST"],
}


class Failed(Refusal):
    """Its text is uv's own report."""


class Uv:
    def __init__(self, project: Path, workspace: Path, scratch: Path, watched: Watched) -> None:
        self.folder, self.scratch = project, scratch
        self.variables = {name: value for name, value in os.environ.items() if name not in _DROPPED}
        self.variables |= {"UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1", "UV_NO_WRAP": "1"}
        self.flags: list[str] = []
        settings.watch(project, watched)
        tables = settings.of_uv(project, workspace, watched)
        self.project_settings = settings.wanted([one for one in tables if workspace.is_relative_to(one[0])])
        self._settings = [part for _, table in tables for part in (table.get("pip", {}), table)]
        # uv has no flag to ignore a setting.
        if settings.has_unwanted(tables):
            lines = [f"{key} = {inline(value)}" for key, value in settings.wanted(tables).items()]
            self.variables["UV_CONFIG_FILE"] = self.write("settings.toml", *lines)
        if not any(table.keys() & {"native-tls", "system-certs", "tls-ca-store"} for table in self._settings):
            # pip trusts the system's certificates too, which is where a company installs its own.
            self.variables.setdefault("UV_TLS_CA_STORE", "system,bundled")
        self.python = Path(self.write("python", _stand_in()))
        self.python.chmod(0o700)

    def write(self, name: str, *lines: str) -> str:
        (self.scratch / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return str(self.scratch / name)

    def run(self, *arguments: str, python: Path | None = None, variables: dict[str, str] | None = None) -> None:
        command = [find_uv_bin(), "pip", *arguments, *self.flags, "--quiet", "--python", str(python or self.python)]
        ran = subprocess.run(command, cwd=self.folder, env=self.variables | (variables or {}), capture_output=True)
        if ran.returncode != 0:
            raise Failed(ran.stderr.decode(errors="replace").strip().removeprefix("error: "))

    def default_index(self) -> str:
        indexes = [index for table in self._settings for index in table.get("index", [])]
        named = [self.variables.get("UV_DEFAULT_INDEX"), self.variables.get("UV_INDEX_URL")]
        named += [index.get("url") for index in indexes if index.get("default")]
        named += [table.get("index-url") for table in self._settings]
        return next(filter(None, named), "")

    def adopt_pip_settings(self, own_index: str = "") -> None:
        """uv does not read them. `own_index`, from the project's files, beats uv's default index, which beats pip's."""
        pip = settings.of_pip(self.folder)
        for key in _CONNECTION.keys() & pip.keys():
            for name in _CONNECTION[key]:
                self.variables.setdefault(name, " ".join(pip[key].split()))
        if constraints := pip.get("constraint", "").split():
            self.variables.setdefault("UV_CONSTRAINT", " ".join(constraints))
        # uv would let one flag replace all of its variable.
        places = [self._place(one) for one in self.variables.pop("UV_FIND_LINKS", "").split(",") if one]
        # pip passes over a missing folder.
        places += [
            one for one in map(self._place, pip.get("find-links", "").split()) if "://" in one or Path(one).exists()
        ]
        self.flags += [f"--find-links={place}" for place in places]

        extra, strategy = pip.get("extra-index-url", "").split(), "unsafe-best-match"
        if own_index or self.default_index():
            # An extra index comes first for uv, and PyPI must not come before an index of the user's.
            extra, strategy = [url for url in extra if url.rstrip("/") != PYPI], "unsafe-first-match"
        elif pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            self.flags.append("--no-index")
        if index := own_index or (not self.default_index() and pip.get("index-url")):
            self.variables["UV_DEFAULT_INDEX"] = index
        if extra:
            has_more = self.variables.keys() & {"UV_INDEX", "UV_EXTRA_INDEX_URL"}
            if not has_more and not any(table.keys() & {"index", "extra-index-url"} for table in self._settings):
                # As pip does, it looks beyond the first index that has a package.
                self.variables.setdefault("UV_INDEX_STRATEGY", strategy)
            self.variables["UV_EXTRA_INDEX_URL"] = " ".join(
                self.variables.get("UV_EXTRA_INDEX_URL", "").split() + extra
            )

    def _place(self, text: str) -> str:
        return text if "://" in text else str(self.folder / os.path.expanduser(text))


def _stand_in() -> str:
    return f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", guest.__file__])} "$@"'


def inline(value: Any) -> str:
    """Writes a value as TOML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)} = {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
