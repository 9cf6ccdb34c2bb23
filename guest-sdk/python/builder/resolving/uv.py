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
        tables = settings.of_uv(project, workspace, watched)
        self._settings = [part for _, table in tables for part in (table.get("pip", {}), table)]
        if (merged := settings.replacement(tables)) is not None:
            lines = [f"{key} = {inline(value)}" for key, value in merged.items()]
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

    def adopt_pip_settings(self, has_own_index: bool) -> None:
        """uv does not read them. Its own settings win, and so does an index that the project's files name."""
        pip = settings.of_pip()
        for key in _CONNECTION.keys() & pip.keys():
            for name in _CONNECTION[key]:
                self.variables.setdefault(name, " ".join(pip[key].split()))
        if constraints := pip.get("constraint", "").split():
            self.variables.setdefault("UV_CONSTRAINT", " ".join(constraints))
        if has_own_index or self.default_index():
            return
        if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            self.flags.append("--no-index")
        if index := pip.get("index-url"):
            self.variables["UV_DEFAULT_INDEX"] = index
        for place in pip.get("find-links", "").split():
            # pip passes over a missing folder.
            if "://" in place or (self.folder / place).exists():
                self.flags += ["--find-links", place if "://" in place else str(self.folder / place)]
        if extra := pip.get("extra-index-url", "").split():
            has_more = self.variables.keys() & {"UV_INDEX", "UV_EXTRA_INDEX_URL"}
            if not has_more and not any(table.keys() & {"index", "extra-index-url"} for table in self._settings):
                # As pip does, it takes the best version on any index.
                self.variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
            self.variables.setdefault("UV_EXTRA_INDEX_URL", " ".join(extra))


def _stand_in() -> str:
    return f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", guest.__file__])} "$@"'


def inline(value: Any) -> str:
    """Writes a value as TOML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)} = {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
