"""A guest has no files, so its modules and their data come from an archive in its memory."""

import importlib.abc
import importlib.machinery
import importlib.util
import io
import os
import sys
import zipfile
from types import CodeType, ModuleType
from typing import Any

_USELESS = {"__pycache__", "ensurepip", "idlelib", "lib-dynload", "pydoc_data", "test", "tkinter", "turtledemo", "venv"}


class Archive(importlib.abc.MetaPathFinder, importlib.abc.InspectLoader):
    def __init__(self, data: bytes, project: str) -> None:
        """`project` is where the build sees the project's folder, which top-level code may read."""
        self._zip = zipfile.ZipFile(io.BytesIO(data), "a", zipfile.ZIP_DEFLATED, compresslevel=1)
        self._project = project
        self._folders = {
            name.rsplit("/", depth)[0] for name in self._zip.namelist() for depth in range(1, name.count("/") + 1)
        }

    def add_standard_library(self) -> None:
        """The part of it that is not imported yet."""
        root = os.path.dirname(os.path.dirname(zipfile.__file__))
        loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
        for folder, inner, names in os.walk(root):
            inner[:] = sorted(set(inner) - _USELESS)
            for path in (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py")):
                name = os.path.relpath(path, root)
                if path not in loaded and name not in self._zip.NameToInfo:
                    with open(path, "rb") as file:
                        self._zip.writestr(zipfile.ZipInfo(name), file.read(), zipfile.ZIP_DEFLATED, 1)

    def _file(self, module: str) -> str | None:
        stem = module.replace(".", "/")
        return next((name for name in (f"{stem}/__init__.py", f"{stem}.py") if name in self._zip.NameToInfo), None)

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        file = self._file(fullname)
        is_folder = fullname.replace(".", "/") in self._folders and fullname not in sys.stdlib_module_names
        if file is None and not is_folder:
            return None
        origin = file and f"{self._project}/{file}"
        spec = importlib.machinery.ModuleSpec(fullname, self, origin=origin, is_package=self.is_package(fullname))
        spec.has_location = file is not None
        return spec

    def is_package(self, fullname: str) -> bool:
        return (self._file(fullname) or "/__init__.py").endswith("/__init__.py")

    def get_source(self, fullname: str) -> str:
        file = self._file(fullname)
        return importlib.util.decode_source(self._zip.read(file)) if file else ""

    def get_code(self, fullname: str) -> CodeType:
        file = self._file(fullname)
        return compile(self._zip.read(file) if file else "", file or fullname, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), vars(module))

    def get_data(self, path: str) -> bytes:
        return self._zip.read(os.path.relpath(path, self._project))

    def get_resource_reader(self, fullname: str) -> "Resources":
        return Resources(self._zip, os.path.dirname(self._file(fullname) or f"{fullname.replace('.', '/')}/"))


class Resources:
    def __init__(self, archive: zipfile.ZipFile, folder: str) -> None:
        self._archive, self._folder = archive, folder

    def files(self) -> zipfile.Path:
        return zipfile.Path(self._archive, self._folder and f"{self._folder}/")
