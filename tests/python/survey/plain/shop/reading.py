"""The ways in which packages reach their own files. As a script, it prints what plain CPython finds."""

import glob
import hashlib
import importlib.resources
import importlib.util
import inspect
import json
import os
import pkgutil
import runpy
import sys
import tokenize
from pathlib import Path

import shop.plugins

HERE = Path(shop.__file__).parent
NAMES = os.path.join(os.path.dirname(shop.__file__), "plugins", "..", "data", "names.txt")


class Holder:
    read = open


def error_of(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return type(error).__name__


def relative(paths):
    return sorted(os.path.relpath(path, HERE) for path in paths)


def look():
    with open(NAMES, encoding="utf-8") as text, Holder().read(os.fsencode(NAMES), "rb") as binary:
        binary.seek(-4, os.SEEK_END)
        opened = [list(text), text.name == NAMES, text.mode, binary.read().decode(), error_of(binary.write, b"x")]
    with importlib.resources.as_file(importlib.resources.files(shop) / "data/names.txt") as path:
        resource = [path.read_text("latin-1"), os.path.samefile(path, NAMES), os.path.samefile(path, __file__)]
    with os.scandir(HERE / "data") as entries, tokenize.open(HERE / "plugins/post.py") as source:
        listed = sorted([entry.name, entry.is_dir(), entry.is_file()] for entry in entries), source.read()
    plugins = [one.name for one in pkgutil.walk_packages(shop.plugins.__path__, "shop.plugins.")]
    sys.path.insert(0, str(HERE / "vendored"))
    sys.modules.pop("tiny", None)
    tests = (os.path.exists, os.path.isfile, os.path.isdir, os.path.islink, lambda path: os.access(path, os.R_OK))
    return {
        "open": opened,
        "resources": [resource, pkgutil.get_data("shop", "data/deep/rates.json").decode()],
        "scandir": listed,
        "listdir": [sorted(os.listdir(f"{HERE}/data/")), sorted(map(repr, os.listdir(bytes(HERE / "data"))))],
        "walk": relative(f"{folder}/{name}" for folder, _, names in os.walk(HERE / "data") for name in names),
        "glob": [relative(glob.glob(f"{HERE}/**/*.json", recursive=True)), relative(HERE.resolve().rglob("*.txt"))],
        "stat": [os.path.getsize(NAMES), [test(path) for test in tests for path in (NAMES, HERE, HERE / "absent")]],
        "errors": [error_of(open, HERE), error_of(open, HERE / "absent"), error_of(os.listdir, NAMES)],
        "modules": [plugins, importlib.import_module("tiny").NAME, runpy.run_path(f"{HERE}/plugins/post.py")["NAME"]],
        "source": inspect.getsource(importlib.import_module(plugins[0])),
        "home": [Path.home().is_absolute(), Path("~/.config").expanduser() == Path.home() / ".config"],
        "pbkdf2": [
            hashlib.pbkdf2_hmac(*arguments).hex()
            for arguments in [("sha256", b"key", b"salt", 3), ("sha1", b"k" * 99, bytearray(b"salt"), 2, 45)]
        ],
        "pbkdf2's errors": [error_of(hashlib.pbkdf2_hmac, "sha1", key, b"", n) for key, n in [(b"", 0), ("", 1)]],
    }


if __name__ == "__main__":
    print(json.dumps(look()))
