"""Lets code read the archives as folders, since many packages look for their data beside their `__file__`.

A write, and any path that no archive has, goes to the stock function. In a run, that finds no files at all.
"""

import errno
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

from stepwell_archive import Archive

_READ_MODES = {"r", "rb", "br", "rt", "tr"}
# The first day that a zip file can hold. A cache that compares times finds in a run what it found during the build.
_MODIFIED = 315_532_800
_ONLY_PACKAGES = (
    "A run can only read files that are inside a package, which is a folder with an __init__.py. "
    "Move the file into one, or read it in top-level code."
)
_NO_WRITES = "A run cannot write files. Use io.BytesIO or io.StringIO."

_open, _stat, _lstat, _access, _listdir, _scandir = io.open, os.stat, os.lstat, os.access, os.listdir, os.scandir


class _Place(NamedTuple):
    archive: Archive
    name: str

    @property
    def is_folder(self) -> bool:
        return self.name in self.archive.folders

    def status(self) -> os.stat_result:
        mode = stat.S_IFDIR | 0o555 if self.is_folder else stat.S_IFREG | 0o444
        size = 0 if self.is_folder else self.archive.files[self.name].file_size
        # `os.path.samefile` compares the inode and the device.
        inode, device = (hash_of(self.name.encode()) for hash_of in (zlib.crc32, zlib.adler32))
        times = {f"st_{kind}time_ns": _MODIFIED * 10**9 for kind in "amc"}
        fields = (mode, inode, device ^ zlib.crc32(self.archive.folder.encode()), 1, 0, 0, size)
        return os.stat_result((*fields, *[_MODIFIED] * 3, *[float(_MODIFIED)] * 3), times)

    def is_in_package(self) -> bool:
        parts = self.name.split("/")
        return any("/".join([*parts[: end + 1], "__init__.py"]) in self.archive.files for end in range(len(parts)))


class _Content(io.BytesIO):
    name: Any
    mode = "rb"

    def writable(self) -> bool:
        return False


class _Entry:
    """An `os.DirEntry`, which Python code cannot make."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat().st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False


class _Entries(Iterator[_Entry]):
    def __init__(self, entries: Iterable[_Entry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


class _Files:
    """Its methods replace built-in functions. Like those, they do not take a `self` when a class holds them."""

    def __init__(self, archives: list[Archive], project: str) -> None:
        self._archives, self._project = archives, project
        self._rewritten: set[_Place] = set()

    def _is_building(self) -> bool:
        return _access(self._project, os.F_OK)

    def _find(self, path: Any, dir_fd: int | None = None) -> _Place | None:
        if dir_fd is not None or not isinstance(path, str | bytes | os.PathLike) or not os.fspath(path):
            return None
        top, _, name = os.path.abspath(os.fsdecode(path)).lstrip("/").partition("/")
        for archive in self._archives:
            if archive.folder == f"/{top}" and (name in archive.files or name in archive.folders):
                place = _Place(archive, name)
                # Top-level code must read back what it has written to the project's folder.
                return None if place in self._rewritten and self._is_building() else place
        return None

    def open(
        self,
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        closefd: bool = True,
        opener: Any = None,
    ) -> Any:
        place, is_read = self._find(file), mode in _READ_MODES
        if place and not is_read:
            self._rewritten.add(place)
        if place is None or not is_read or opener:
            try:
                return _open(file, mode, buffering, encoding, errors, newline, closefd, opener)
            except FileNotFoundError as error:
                if not self._is_building():
                    error.add_note(_ONLY_PACKAGES if is_read else _NO_WRITES)
                raise
        if place.is_folder:
            raise _error(errno.EISDIR, file)
        content = _Content(place.archive.zip.read(place.name))
        content.name = os.fspath(file)
        binary = io.BufferedReader(content)
        if "b" in mode:
            return binary
        text = io.TextIOWrapper(binary, encoding, errors, newline)
        vars(text)["mode"] = mode
        return text

    def stat(self, path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
        place = self._find(path, dir_fd)
        return place.status() if place else _stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)

    def lstat(self, path: Any, *, dir_fd: int | None = None) -> os.stat_result:
        place = self._find(path, dir_fd)
        return place.status() if place else _lstat(path, dir_fd=dir_fd)

    def access(self, path: Any, mode: int, **options: Any) -> bool:
        place = self._find(path, options.get("dir_fd"))
        if place and not mode & os.W_OK:
            return place.is_folder or not mode & os.X_OK
        return _access(path, mode, **options)

    def listdir(self, path: Any = None) -> list[Any]:
        if (place := self._find("." if path is None else path)) is None:
            return _listdir(path)
        if not place.is_folder:
            raise _error(errno.ENOTDIR, path)
        names = set(place.archive.folders[place.name])
        # Top-level code can also read the project's files that are not deployed.
        if place.archive.folder == self._project and not place.is_in_package():
            with suppress(FileNotFoundError):
                names.update(_listdir(place.archive.path(place.name)))
        return sorted(map(os.fsencode, names)) if path and isinstance(os.fspath(path), bytes) else sorted(names)

    def scandir(self, path: Any = None) -> Any:
        folder = "." if path is None else path
        if self._find(folder) is None:
            return _scandir(path)
        return _Entries([_Entry(folder, name) for name in self.listdir(folder)])


def _error(number: int, path: Any) -> OSError:
    return OSError(number, os.strerror(number), os.fspath(path))


def install(archives: list[Archive], project: str) -> None:
    """`archives` grows with each layer. `project` is a real folder too, but only during a build."""
    files = _Files(archives, project)
    stock = [_open, _stat, _lstat, _access, _listdir, _scandir]
    replacements = {id(function): getattr(files, function.__name__) for function in stock}
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        supported.update([replacements[id(function)] for function in stock if function in supported])
    # Besides `os` and `io`, the import system and modules such as `tokenize` have these under names of their own.
    for name, module in sys.modules.items():
        if name.partition(".")[0] in sys.stdlib_module_names:
            members = vars(module)
            members.update(
                {key: replacements[id(value)] for key, value in members.items() if id(value) in replacements}
            )
