"""Judges from its source whether a top-level statement could change how a package that is imported later loads.

A needless yes only makes builds slower, so a function of the project's is known by its bare name, in any module.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
# Libraries' functions that are called for their effect even where their result is kept, as in `found = load_dotenv()`.
_CHANGERS = re.compile(
    r"exec|eval|__import__|import_module|reload|setattr|delattr|putenv|unsetenv|setdefault|update|pop|insert|append|seed"
    r"|init|start|read_env|.*(dotenv|patch|install|setup|configure|register).*"
)


class Effects:
    def __init__(self) -> None:
        self._definitions: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self._followed: set[ast.AST] = set()

    def has_any(self, statement: ast.AST) -> bool:
        """Takes each statement in its turn, and after a compound one, those in it. After a yes, it takes no more."""
        self._define(statement)
        nodes = [statement, *_evaluated_by(statement)]
        while nodes:
            if any(map(_is_effect, nodes)):
                return True
            used = [one for name in _used_by(nodes) for one in self._definitions[name] if one not in self._followed]
            self._followed.update(used)
            nodes = [node for one in dict.fromkeys(used) for node in _called_with(one)]
        return False

    def _define(self, statement: ast.AST) -> None:
        if isinstance(statement, FUNCTIONS | ast.ClassDef):
            self._definitions[statement.name].append(statement)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                if alias.asname:
                    self._definitions[alias.asname].append(ast.Call(ast.Name(alias.name, ast.Load()), [], []))
        elif isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name | ast.Attribute):
            for target in statement.targets:
                self._definitions[_last_name(target)].append(ast.Call(statement.value, [], []))


def _evaluated_by(statement: ast.AST) -> Iterator[ast.AST]:
    """The expressions of a statement, without those of the statements in it."""
    for part in ast.iter_child_nodes(statement):
        if not isinstance(part, ast.stmt | ast.excepthandler | ast.match_case):
            yield from ast.walk(part)


def _called_with(definition: ast.AST) -> Iterable[ast.AST]:
    """Making an instance or a subclass runs only special methods. The others are followed by their own names."""
    if not isinstance(definition, ast.ClassDef):
        return ast.walk(definition)
    special = [one for one in definition.body if isinstance(one, FUNCTIONS) and one.name.startswith("__")]
    return [node for one in [*definition.bases, *special] for node in ast.walk(one)]


def _used_by(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield _last_name(node)


def _is_effect(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr):
        calls = [one for one in ast.walk(node) if isinstance(one, ast.Call)]
        return bool(calls) and _last_name(calls[0].func) not in ("print", "__init__")
    if isinstance(node, ast.Call):
        return bool(_CHANGERS.fullmatch(_last_name(node.func)))
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return _last_name(node.value) != "self"
    # `environ |= {...}` and `path += [...]` change an object of another module's.
    return isinstance(node, ast.With) or (isinstance(node, ast.AugAssign) and _last_name(node.target) != "__all__")


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
