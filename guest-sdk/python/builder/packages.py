"""Installs the dependencies in a project's pyproject.toml, which must be pure Python."""

import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import Distribution, distributions
from pathlib import Path

PYTHON = "3.14"
WAYS_ROUND = {
    "pydantic_core": 'depend on "pydantic<2", or use dataclasses, which the SDK checks by their annotations',
    "jiter": "call the API with stepwell.http or httpx",
    "aiohttp": "use stepwell.http, or httpx with stepwell.httpx.Transport",
}


def install(project: Path, target: Path) -> None:
    """Does nothing if the dependencies are those of the last build."""
    wanted, stamp = dependencies(project / "pyproject.toml"), target.with_suffix(".txt")
    if stamp.exists() and target.exists() and stamp.read_text() == repr(wanted):
        return
    stamp.unlink(missing_ok=True)
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    # Asking for pure wheels at once would make pip fall back, silently, to a version that is years old.
    if wanted and not pip(project, target, ["--", *wanted]):
        raise SystemExit("error: pip could not install the dependencies in pyproject.toml; each needs a wheel")
    for package in [package for package in distributions(path=[str(target)]) if not is_pure(package)]:
        name, pin = package.name, f"{package.name}=={package.version}"
        if not pip(project, target, ["--platform", "any", "--no-deps", "--upgrade", pin], quiet=True):
            way = WAYS_ROUND.get(name.replace("-", "_"), "use a pure-Python package, or call a service from a step")
            raise SystemExit(f"error: the package {name} has native code, which a handler cannot load; {way}")
    stamp.write_text(repr(wanted))


def dependencies(manifest: Path) -> list[str]:
    try:
        settings = tomllib.loads(manifest.read_text("utf-8-sig")) if manifest.exists() else {}
    except ValueError as error:
        raise SystemExit(f"error: {manifest} is not TOML in UTF-8: {error}") from None
    wanted = settings.get("project", {}).get("dependencies", [])
    if not isinstance(wanted, list) or not all(isinstance(one, str) for one in wanted):
        raise SystemExit(f'error: `dependencies` in {manifest} must be a list, as in ["httpx"]')
    return wanted


def is_pure(package: Distribution) -> bool:
    return "-none-any" in (package.read_text("WHEEL") or "")


def pip(project: Path, target: Path, arguments: list[str], quiet: bool = False) -> bool:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    command += ["--only-binary", ":all:", "--python-version", PYTHON, "--target", str(target)]
    return subprocess.run(command + arguments, cwd=project, capture_output=quiet).returncode == 0
