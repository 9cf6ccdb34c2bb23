"""Projects in a temporary folder, and package indexes on loopback. `projects.rs` runs the tests beside this file."""

import base64
import contextlib
import hashlib
import http.server
import io
import os
import subprocess
import sys
import tempfile
import threading
import unittest
import zipfile
from importlib.metadata import distributions
from pathlib import Path
from unittest import mock

import layout
from packaging.utils import canonicalize_name
from uv import find_uv_bin

# uv has this backend built in, so it needs nothing from an index.
BACKEND = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
NATIVE = "cp314-cp314-" + ".".join(
    f"{system}_{machine}" for system in ("linux", "macosx_11_0") for machine in ("x86_64", "aarch64", "arm64")
)


def header(*dependencies, name="flow", more=""):
    return f'[project]\nname = "{name}"\nversion = "1.0"\ndependencies = {list(dependencies)!r}\n{more}\n'


def digest(data):
    return hashlib.sha256(data).hexdigest()


class Index:
    def __init__(self, name, login=None):
        self.name, self.files, self.asked, self.has_hashes = name, {}, [], True
        index = self

        class Pages(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                index.asked.append(self.path)
                kind, name = self.path.strip("/").split("/")
                links = [
                    f'<a href="/files/{file}{f"#sha256={digest(data)}" * index.has_hashes}">{file}</a>'
                    for file, data in index.files.items()
                    if canonicalize_name(file.split("-")[0]) == name
                ]
                body = index.files.get(name, b"") if kind == "files" else "".join(links).encode()
                given = self.headers.get("authorization")
                is_let_in = not login or given == f"Basic {base64.b64encode(login.encode()).decode()}"
                self.send_response(401 if not is_let_in else 200 if body else 404)
                self.send_header("content-type", "text/html")
                self.send_header("cache-control", "no-store")
                self.send_header("content-length", str(len(body) * is_let_in))
                self.end_headers()
                self.wfile.write(body * (is_let_in and self.command == "GET"))

            do_HEAD = do_GET

            def log_message(self, *arguments):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pages)
        self.origin = f"http://127.0.0.1:{self.server.server_port}"
        self.url = f"{self.origin}/simple"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def add(self, name, version, *requires, tag="py3-none-any"):
        """Returns the wheel's hash. Its module says which index and version it is from."""
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: more\n"]
        files = {
            f"{module}/__init__.py": f"ORIGIN = '{self.name} {version}'",
            f"{info}/METADATA": "".join(metadata + [f"Requires-Dist: {one}\n" for one in requires]),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        }
        if tag != "py3-none-any":
            files[f"{module}/_fast.so"] = "native"
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as wheel:
            for path, text in files.items():
                wheel.writestr(zipfile.ZipInfo(path), text)
        self.files[f"{module}-{version}-{tag}.whl"] = data.getvalue()
        return f"sha256:{digest(data.getvalue())}"


class Case(unittest.TestCase):
    edition = 1

    uses_real_index = False

    def setUp(self):
        self.top = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.project = self.top / "my café"
        self.write("handler.py", "import some_package")
        self.public = self.index("public")
        self.enterContext(mock.patch.dict(os.environ))
        if not self.uses_real_index:
            for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
                del os.environ[name]
            os.environ["UV_CACHE_DIR"] = str(self.top / "cache")
            os.environ["XDG_CONFIG_HOME"] = str(self.top / "config")
            os.environ["PIP_CONFIG_FILE"] = os.devnull
            os.environ["UV_DEFAULT_INDEX"] = self.public.url

    def index(self, name, login=None):
        return self.enterContext(contextlib.closing(Index(name, login)))

    def write(self, name, content=""):
        path = Path(os.path.normpath(self.project / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def library(self, folder, name, *dependencies):
        self.write(f"{folder}/pyproject.toml", header(*dependencies, name=name) + BACKEND)
        return self.write(f"{folder}/src/{name}/__init__.py", "ORIGIN = 'folder'")

    def commit(self, origin):
        """Commits the package `tool` to a repository, and returns the repository's URL and the commit."""
        self.library("../tool", "tool").write_text(f"ORIGIN = '{origin}'")
        git = ["git", "-C", self.top / "tool", "-c", "user.name=a", "-c", "user.email=a@example.com"]
        for words in (["init", "-b", "main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", origin]):
            subprocess.run(git + words, check=True, capture_output=True)
        return (self.top / "tool").as_uri(), subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    def lock(self):
        subprocess.run([find_uv_bin(), "lock", "--quiet", "--python", sys.executable], cwd=self.project, check=True)

    def gather(self, entry="handler.py"):
        (self.project / ".build").mkdir(exist_ok=True)
        with contextlib.redirect_stderr(io.StringIO()) as notes:
            self.sources = layout.gather(self.project, self.project / entry, self.project / ".build", self.edition)
        self.notes = notes.getvalue()
        return self.sources

    def versions(self):
        return {canonicalize_name(one.name): one.version for one in distributions(path=[str(self.gather().packages)])}

    def origin(self, module):
        name = f"{module}/__init__.py"
        return self.sources.own.get(name, self.sources.packages / name).read_text().split("'")[1]

    def mentions(self, text, *parts):
        for part in parts:
            self.assertIn(part, text)

    def refused(self, *parts, entry="handler.py"):
        with self.assertRaises(SystemExit) as refusal:
            self.gather(entry)
        self.mentions(str(refusal.exception), "error: ", *parts)
