"""Reads from a project's source which modules it imports, and which of them the build may import ahead of it."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

# A call of these cannot change how a package loads.
HARMLESS = ("logging.", "print")


class Imports:
    """Follows the imports from the entry, in the order in which Python meets them."""

    all: list[str]
    """What the project's modules import anywhere, in functions too. Some are only names in a module."""
    first: list[str]
    """Those that come before any statement that could change how they load, such as one that sets `os.environ`."""

    def __init__(self, entry: str, own: Mapping[str, Path]) -> None:
        self._own = own
        self._found: dict[str, bool] = {}
        self._deferred: list[str] = []
        self._is_untouched = True
        self._import(entry)
        for name in self._deferred:
            self._import(name)
        self.all = [name for name in self._found if name != entry]
        self.first = [name for name in self.all if self._found[name]]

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
        if name in self._found:
            return
        if "." in name:
            yield name.rpartition(".")[0]
        if name in self._found:
            return
        self._found[name] = self._is_untouched
        stem = name.replace(".", "/")
        if file := next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self._own), None):
            try:
                statements = ast.parse(self._own[file].read_bytes()).body
            except (SyntaxError, ValueError, RecursionError):
                # The guest's newer Python is the judge of syntax.
                return
            yield from self._execute(statements, file.split("/")[:-1])

    def _execute(self, nodes: Iterable[ast.AST], package: list[str]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self._deferred += (name for inner in ast.walk(node) for name in _imported_by(inner, package))
            elif isinstance(node, ast.stmt | ast.excepthandler | ast.match_case):
                yield from _imported_by(node, package)
                self._is_untouched &= not _has_effect(node)
                yield from self._execute(ast.iter_child_nodes(node), package)


def _imported_by(node: ast.AST, package: list[str]) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = package[: len(package) + 1 - node.level] if node.level else []
        module = ".".join(filter(None, [*base, node.module]))
        yield from filter(None, [module, *(f"{module}.{alias.name}".lstrip(".") for alias in node.names)])


def _has_effect(node: ast.AST) -> bool:
    """Whether a statement is there to change something besides its module's own names."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Call) and not ast.unparse(node.value.func).startswith(HARMLESS)
    targets = getattr(node, "targets", [getattr(node, "target", None)])
    return isinstance(node, ast.With) or any(isinstance(target, ast.Attribute | ast.Subscript) for target in targets)
