"""Reads from a requirements.txt what uv's resolution does not report: its includes, pins, hashes and indexes."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dependencies import Refusal, Watched
from packaging.requirements import InvalidRequirement, Requirement

_SHORT = {"-r": "--requirement", "-c": "--constraint", "-i": "--index-url", "-f": "--find-links", "-e": "--editable"}
INDEX_OPTIONS = {"--index-url", "--extra-index-url", "--find-links", "--no-index"}


class Line(NamedTuple):
    text: str
    option: str | None
    requirement: Requirement | None
    """Is `None` for an option or a bare path."""
    hashes: set[str]
    is_constraint: bool
    value: str = ""
    """An option's value."""


def read(path: Path, watched: Watched, is_constraint: bool = False, within: tuple[Path, ...] = ()) -> Iterator[Line]:
    """Gives the lines of an included file in its place."""
    data = watched.read(path)
    if data is None:
        raise Refusal(f"there is no {path}" + (f", which {within[-1]} includes" if within else ""))
    try:
        # PowerShell writes `pip freeze > requirements.txt` in UTF-16.
        whole = data.decode(json.detect_encoding(data))
    except UnicodeError as error:
        raise Refusal(f"{path} is not in UTF-8: {error}") from None
    uncommented = "\n".join(re.sub(r"(^|\s)#.*", "", line) for line in whole.splitlines())
    for text in filter(None, map(str.strip, uncommented.replace("\\\n", " ").splitlines())):
        if found := re.fullmatch(r"(--[\w-]+|-\w)[=\s]*(.*)", text):
            option, value = _SHORT.get(found[1], found[1]), found[2].strip("\"'")
            file = (path.parent / value).resolve()
            if option in ("--requirement", "--constraint") and "://" not in value:
                if file not in within:
                    yield from read(file, watched, is_constraint or option == "--constraint", (*within, path))
                continue
            if option == "--find-links" and file.exists():
                text = f"{option} {file.as_uri()}"
            yield Line(text, option, None, set(), is_constraint, os.path.expandvars(value))
        else:
            bare = re.split(r"\s--", text)[0]
            yield Line(bare, None, _parse(bare), set(re.findall(r"--hash[=\s]+(\S+)", text)), is_constraint)


def _parse(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def pin_of(requirement: Requirement) -> str | None:
    exact = (one.version for one in requirement.specifier if one.operator == "==" and "*" not in one.version)
    return next(exact, None)
