"""Prints the licence notices of all that is linked into a prebuilt file: notices.py CRATE ORIGIN [PART=FILE]...

It runs in the crate's workspace. Each PART is no crate of a registry, and FILE holds its notice.
NOTICES_TARGET names the platform, if the file is not WebAssembly.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

TARGET = os.environ.get("NOTICES_TARGET", "wasm32-wasip2")
NOTICE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
INTRODUCTION = """, and these parts by others. Rust's standard library is under
MIT OR Apache-2.0, and its copyright is the Rust project's contributors'. Where a crate comes with no text, its licence
is only named."""


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates(package: str) -> list[dict[str, Any]]:
    tree = cargo("tree", f"--package={package}", f"--target={TARGET}", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={TARGET}"))["packages"]
    return [crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked]


def main(package: str, origin: str, *parts: str) -> None:
    holders: defaultdict[str, list[str]] = defaultdict(list)
    print(origin + INTRODUCTION, end="\n\n")
    for crate in linked_crates(package):
        print(crate["name"], crate["version"], f"({crate['license']})")
        folder = Path(crate["manifest_path"]).parent
        files = [file for file in sorted(folder.iterdir()) if file.is_file() and NOTICE.match(file.name)]
        # One of the licences that a crate offers is enough, and MIT's text is the shortest.
        if any("MIT" in file.name for file in files):
            files = [file for file in files if "APACHE" not in file.name.upper()]
        for file in files:
            holders[file.read_text(encoding="utf-8").strip()].append(crate["name"])
        if crate["name"] == "rquickjs-sys":
            holders[(folder / "quickjs/LICENSE").read_text(encoding="utf-8").strip()].append("QuickJS-NG")
    for name, path in (part.split("=") for part in parts):
        holders[Path(path).read_text(encoding="utf-8").strip()].append(name)
    for text, names in holders.items():
        print(f"\n======== {', '.join(names)}\n\n{text}")


main(*sys.argv[1:])
