"""Reads from a project's source which modules it imports, and which of them the build may import ahead of it."""

import ast
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from effects import FUNCTIONS, Effects


class _Source(NamedTuple):
    tree: ast.Module
    package: list[str]
    is_whole: bool


class Imports:
    all: list[str]
    """What the project's modules import anywhere, in functions too. Some are only names in a module.

    The build imports those that the top-level code has left, in this order, which a module's side effects can show.
    """
    first: list[str]
    """Those that come before any statement that could change how they load, in the order in which Python meets them."""

    def __init__(self, entry: str, own: Mapping[str, Path]) -> None:
        self._own = own
        self._sources: dict[str, _Source | None] = {}
        self._effects = Effects()
        self._deferred: list[str] = []
        self._is_untouched = True
        self.first = []
        self._import(entry)
        for name in self._deferred:
            self._import(name)
        self.all = self._breadth_first(entry)

    def _breadth_first(self, entry: str) -> list[str]:
        names, seen = [entry], {entry}
        for name in names:
            if source := self._sources.get(name):
                for found in _imported_within(source.tree, source.package):
                    if found not in seen:
                        seen.add(found)
                        names.append(found)
        return names[1:] + [name for name in self._sources if name not in seen]

    def _import(self, name: str) -> None:
        """Keeps its own stack, since a chain of modules can be longer than Python's."""
        stack = [self._visit(name)]
        while stack:
            if (inner := next(stack[-1], None)) is None:
                stack.pop()
            else:
                stack.append(self._visit(inner))

    def _visit(self, name: str) -> Iterator[str]:
        """Yields the modules that importing `name` imports."""
        if "." in name and name not in self._sources:
            yield name.rpartition(".")[0]
        if name in self._sources:
            return
        if self._is_untouched:
            self.first.append(name)
        stem = name.replace(".", "/")
        file = next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self._own), None)
        source = self._sources[name] = _parse(self._own[file], file.split("/")[:-1]) if file else None
        if source:
            yield from self._execute(source.tree.body, source.package)
            self._is_untouched &= source.is_whole

    def _execute(self, statements: Sequence[ast.AST], package: list[str]) -> Iterator[str]:
        stack = list(reversed(statements))
        while stack:
            node = stack.pop()
            yield from _imported_by(node, package)
            self._is_untouched = self._is_untouched and not self._effects.has_any(node)
            if isinstance(node, FUNCTIONS):
                self._deferred += _imported_within(node, package)
            else:
                inner = reversed(list(ast.iter_child_nodes(node)))
                stack += (one for one in inner if isinstance(one, ast.stmt | ast.excepthandler | ast.match_case))


def _parse(path: Path, package: list[str]) -> _Source:
    """The guest's Python may be newer, and is the judge of syntax. This one reads the lines before what it refuses."""
    whole = lines = path.read_bytes().splitlines(keepends=True)
    while True:
        try:
            with warnings.catch_warnings(action="ignore"):
                return _Source(ast.parse(b"".join(lines)), package, lines is whole)
        except SyntaxError as error:
            lines = lines[: max(min(error.lineno or 0, len(lines)) - 1, 0)]
        except (ValueError, RecursionError, MemoryError):
            lines = []


def _imported_within(node: ast.AST, package: list[str]) -> Iterator[str]:
    return (name for inner in ast.walk(node) for name in _imported_by(inner, package))


def _imported_by(node: ast.AST, package: list[str]) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = package[: len(package) + 1 - node.level] if node.level else []
        module = ".".join(filter(None, [*base, node.module]))
        yield from filter(None, [module, *(f"{module}.{alias.name}".lstrip(".") for alias in node.names)])
