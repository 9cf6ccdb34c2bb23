"""Reads the manual."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "tests/README.md"]
FENCE = re.compile(r'^```(\w*)(?: title="(.*)")?\n((?s:.*?))^```$', re.MULTILINE)


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page):
    return [Block(*found) for found in FENCE.findall(page.read_text())]


def sections(page):
    """The blocks under each second-level heading. Those before the first are under the empty heading."""
    parts = ["", *re.split(r"^## (.*)\n", page.read_text(), flags=re.MULTILINE)]
    return {
        heading: [Block(*found) for found in FENCE.findall(text)]
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
    }
