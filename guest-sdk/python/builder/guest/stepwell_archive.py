"""A guest has no files, so its modules and their data come from archives in its memory."""

import importlib.abc
import importlib.machinery
import importlib.util
import io
import json
import marshal
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


class Archive:
    def __init__(self, file: Path, folder: str) -> None:
        """`folder` is where code finds these files, through `stepwell_files`."""
        self.zip = zipfile.ZipFile(io.BytesIO(file.read_bytes()))
        self.folder = folder
        self.files = self.zip.NameToInfo
        # Each folder has the names that are in it. The root's own name is empty.
        self.folders: dict[str, list[str]] = {"": []}
        for name in self.files:
            is_new = True
            while is_new:
                name, _, last = name.rpartition("/")
                is_new = name not in self.folders
                self.folders.setdefault(name, []).append(last)

    def file_of(self, module: str) -> str | None:
        stem = module.replace(".", "/")
        return next((name for name in (f"{stem}/__init__.py", f"{stem}.py") if name in self.files), None)

    def provides(self, module: str) -> bool:
        return self.file_of(module) is not None

    def path(self, name: str) -> Path:
        return Path(self.folder, name)


class Modules(importlib.abc.MetaPathFinder, importlib.abc.InspectLoader):
    """The SDK's archive comes first. Of the others, a later one hides an earlier one's file of the same name."""

    native: dict[str, str]
    """The names under which the engine's native modules were linked."""

    def __init__(self, sdk: Archive) -> None:
        self.archives = [sdk]
        self.native = {}
        self._bytecode: Path | None = None
        self._sought: set[str] = set()
        self._compiled = 0

    def add(self, archive: Archive) -> None:
        self.archives.insert(1, archive)

    def begin_layer(self, bytecode: Path) -> None:
        self._bytecode, self._sought, self._compiled = bytecode, set(), 0

    def end_layer(self) -> dict[str, Any]:
        self._bytecode = None
        return {"sought": sorted(self._sought), "compiled": self._compiled}

    def _find(self, module: str) -> tuple[Archive, str] | None:
        return next(((archive, file) for archive in self.archives if (file := archive.file_of(module))), None)

    def _with_folder(self, module: str) -> Archive | None:
        return next((archive for archive in self.archives if module.replace(".", "/") in archive.folders), None)

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if self._bytecode:
            self._sought.add(fullname.partition(".")[0])
        if library := self.native.get(fullname):
            loader = importlib.machinery.ExtensionFileLoader(fullname, library)
            return importlib.machinery.ModuleSpec(fullname, loader, origin=library)
        found = self._find(fullname)
        if found is None and (fullname in sys.stdlib_module_names or not self._with_folder(fullname)):
            return None
        origin = found and f"{found[0].folder}/{found[1]}"
        spec = importlib.machinery.ModuleSpec(fullname, self, origin=origin)
        spec.has_location = found is not None
        if self.is_package(fullname):
            stem = fullname.replace(".", "/")
            holders = [found[0]] if found else [archive for archive in self.archives if stem in archive.folders]
            spec.submodule_search_locations = [f"{archive.folder}/{stem}" for archive in holders]
        return spec

    def is_package(self, fullname: str) -> bool:
        found = self._find(fullname)
        return found is None or found[1].endswith("/__init__.py")

    def get_source(self, fullname: str) -> str:
        found = self._find(fullname)
        return importlib.util.decode_source(found[0].zip.read(found[1])) if found else ""

    def get_code(self, fullname: str) -> CodeType:
        """During a build, bytecode is kept for the next one: a file for each module, after its source's hash."""
        found = self._find(fullname)
        source, file = (found[0].zip.read(found[1]), found[1]) if found else (b"", fullname)
        # Windows PowerShell's `>` writes UTF-16, and `compile` would complain only of null bytes, in no named file.
        if (encoding := json.detect_encoding(source)[:6].upper()) in ("UTF-16", "UTF-32"):
            raise SyntaxError(f"{file} is in {encoding}; save it as UTF-8")
        if self._bytecode is None:
            return compile(source, file, "exec", dont_inherit=True)
        kept = f"{self._bytecode}/{importlib.util.source_hash(file.encode()).hex()}"
        digest = importlib.util.source_hash(source)
        # A build that was interrupted may have left a part of a file.
        with suppress(FileNotFoundError, EOFError), io.FileIO(kept) as cached:
            if cached.read(len(digest)) == digest:
                code: CodeType = marshal.loads(cached.readall())
                return code
        code = compile(source, file, "exec", dont_inherit=True)
        self._compiled += len(source)
        with io.BufferedWriter(io.FileIO(kept, "w")) as fresh:
            fresh.write(digest + marshal.dumps(code))
        return code

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), vars(module))

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def get_resource_reader(self, fullname: str) -> "Resources":
        if found := self._find(fullname):
            return Resources(found[0], os.path.dirname(found[1]))
        return Resources(self._with_folder(fullname) or self.archives[0], fullname.replace(".", "/"))

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """For `importlib.metadata`, which packages ask for their own version and for entry points."""
        metadata = importlib.import_module("importlib.metadata")
        normalize = metadata.Prepared.normalize
        wanted = normalize(context.name) if context and context.name else None
        for archive in self.archives:
            for folder in sorted(name for name in archive.folders[""] if name.endswith(".dist-info")):
                if wanted in (None, normalize(folder.partition("-")[0])):
                    yield metadata.PathDistribution(archive.path(folder))


class Resources:
    def __init__(self, archive: Archive, folder: str) -> None:
        self._archive, self._folder = archive, folder

    def files(self) -> Path:
        return self._archive.path(self._folder)
