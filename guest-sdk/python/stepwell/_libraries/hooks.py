"""Adapts a module right after its top-level code has run, before any other module can take a name from it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Adapter = Callable[[ModuleType], None]


class Hooks:
    """A finder, which must come first in `sys.meta_path`."""

    def __init__(self, adapter_for: Callable[[str], Adapter | None]) -> None:
        self._adapter_for = adapter_for

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (adapter := self._adapter_for(name)) is None:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            loader: Any = _Loader(spec, adapter)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, spec: ModuleSpec, adapter: Adapter) -> None:
        self._spec, self._adapter = spec, adapter
        self._stock: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._stock
        self._stock.exec_module(module)
        # Another module may have the name. If it is the library after all, its first socket is refused by name.
        with suppress(AttributeError):
            self._adapter(module)
