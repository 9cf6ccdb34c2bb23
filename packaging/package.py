"""Packs a folder with the binary and its notices for npm and for pip: package.py FOLDER TARGET OUT.

TARGET is Rust's name for the binary's platform. No package runs a script or downloads anything when it is installed.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
DESCRIPTION = "The Stepwell host and command line: durable execution for TypeScript and Python handlers"
LICENSE = "MIT OR Apache-2.0"
# Node.js's names for each platform. `launcher` has the same list.
PLATFORMS = {
    "x86_64-unknown-linux-gnu": ("linux", "x64"),
    "aarch64-unknown-linux-gnu": ("linux", "arm64"),
    "x86_64-apple-darwin": ("darwin", "x64"),
    "aarch64-apple-darwin": ("darwin", "arm64"),
}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel_platform(binary: Path, target: str) -> str:
    """Reads from the binary which systems can run it, so that pip refuses it on an older one."""
    machine = target.partition("-")[0]
    if PLATFORMS[target][0] == "linux":
        minor = max(map(int, re.findall(r"GLIBC_2\.(\d+)", run("objdump", "--private-headers", binary))))
        return f"manylinux_2_{minor}_{machine}"
    major = re.findall(r"minos (\d+)", run("otool", "-l", binary))[0]
    return f"macosx_{major}_0_{machine.replace('aarch64', 'arm64')}"


class Packer:
    def __init__(self, folder: Path, out: Path, work: Path) -> None:
        self._out, self._work = out, work
        self._binary = folder / "stepwell"
        self._readme = folder / "README.md"
        self._licences = sorted(folder.glob("LICENSE-*"))
        self._notices = folder / "NOTICES.txt"
        self._version = run(self._binary, "--version").split()[1]

    def npm_binary(self, target: str) -> None:
        system, cpu = PLATFORMS[target]
        fields: dict[str, Any] = {"os": [system], "cpu": [cpu], "preferUnplugged": True}
        if system == "linux":
            fields["libc"] = ["glibc"]
        self._npm(f"@stepwell/cli-{system}-{cpu}", self._binary, [self._notices], fields)

    def npm_launcher(self) -> None:
        """Of its optional dependencies, a package manager installs only the one that fits the machine."""
        binaries = {f"@stepwell/cli-{system}-{cpu}": self._version for system, cpu in PLATFORMS.values()}
        systems = sorted({system for system, _ in PLATFORMS.values()})
        self._npm("stepwell", HERE / "launcher", [], {"os": systems, "optionalDependencies": binaries})

    def _npm(self, name: str, command: Path, more: list[Path], fields: dict[str, Any]) -> None:
        package = self._work / name
        package.mkdir(parents=True)
        shutil.copy(command, package / "stepwell")
        for file in [self._readme, *self._licences, *more]:
            shutil.copy(file, package)
        manifest = {"name": name, "version": self._version, "description": DESCRIPTION, "license": LICENSE}
        text = json.dumps(manifest | {"bin": {"stepwell": "stepwell"}} | fields, indent=2)
        (package / "package.json").write_text(text + "\n")
        run("npm", "pack", "--silent", "--pack-destination", self._out, package)

    def wheel(self, target: str) -> None:
        """The binary is the wheel's script, so no Python process stands between the user and the host."""
        package = self._work / "wheel"
        scripts, info = (package / f"stepwell-{self._version}.{part}" for part in ("data/scripts", "dist-info"))
        licences = [*self._licences, self._notices]
        for folder, files in [(scripts, [self._binary]), (info / "licenses", licences)]:
            folder.mkdir(parents=True)
            for file in files:
                shutil.copy(file, folder)
        metadata = [
            "Metadata-Version: 2.4",
            "Name: stepwell",
            f"Version: {self._version}",
            f"Summary: {DESCRIPTION}",
            f"License-Expression: {LICENSE}",
            *(f"License-File: {file.name}" for file in licences),
            "Requires-Python: >=3.11",
            "Description-Content-Type: text/markdown",
        ]
        (info / "METADATA").write_text("\n".join([*metadata, "", self._readme.read_text("utf-8")]), "utf-8")
        tag = f"py3-none-{wheel_platform(self._binary, target)}"
        (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: stepwell\nRoot-Is-Purelib: false\nTag: {tag}\n")
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", self._out, package)


def main(folder: str, target: str, out: str) -> None:
    if target not in PLATFORMS:
        raise SystemExit(f"error: there are no packages for {target}; use one of {', '.join(PLATFORMS)}")
    with tempfile.TemporaryDirectory() as work:
        packer = Packer(Path(folder), Path(out), Path(work))
        packer.npm_binary(target)
        packer.npm_launcher()
        packer.wheel(target)


main(*sys.argv[1:])
