"""The time that 20 tests of a handler take in a user's own runner, after an edit to the handler."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import host
from host import TARGET

TESTS = 20
ROUNDS = 5

# Each test looks for the edit in its run's output, so a stale build fails.
JAVASCRIPT = """
import assert from "node:assert/strict";
import {{ test }} from "{runner}";
import {{ withHost }} from "@stepwell/testing";

for (let number = 0; number < {tests}; number++) {{
  test(`run ${{number}}`, () =>
    withHost(async (host) => {{
      const run = await host.start({input});
      assert.ok((await run.output()).includes(process.env.EDIT));
    }}, {{ crashes: process.env.CRASHES === "True" }}));
}}
"""
PYTHON = """
import os

import pytest
from stepwell.testing import with_host


@pytest.mark.parametrize("number", range({tests}))
@with_host(crashes=os.environ["CRASHES"] == "True")
def test_a_run(host, number):
    assert os.environ["EDIT"] in host.start({input}).output()
"""


@dataclass
class Template:
    name: str
    # The file to edit, without its extension, and a word in it that reaches a run's output.
    file: str
    word: str
    input: Any


HELLO = Template("hello", "handler", "Hello", {"name": "Ada"})
AGENT = Template("agent", "agent", "sunny", "Will it rain in Oslo?")


def run(project: Path, command: str, **variables: str) -> str:
    path = f"{host.binary.parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | variables | {"PATH": path, "STEPWELL_BINARY": str(host.binary), "NO_COLOR": "1"}
    ran = subprocess.run(command.split(), cwd=project, env=environment, capture_output=True, text=True)
    if ran.returncode != 0:
        raise RuntimeError(f"`{command}` failed: {ran.stdout}{ran.stderr}")
    return ran.stdout


def new_project(folder: str, language: str, template: Template) -> Path:
    run(Path(folder), f"stepwell new project --lang {language} --template {template.name}")
    project = Path(folder, "project")
    run(project, "stepwell build")
    (project / "timed").mkdir()
    return project


def time_tests(project: Path, source: Path, word: str, command: str, summary: str, crashes: bool = False) -> str:
    """The first round is not counted, since it may compile the language's engine."""
    text, times = source.read_text(), list[float]()
    for _ in range(ROUNDS + 1):
        edit = f"{word} {time.time_ns()}"
        began = time.perf_counter()
        source.write_text(text.replace(word, edit))
        report = run(project, command, EDIT=edit, CRASHES=str(crashes))
        times.append(time.perf_counter() - began)
        if summary not in report:
            raise RuntimeError(f"`{command}` did not pass {TESTS} tests: {report}")
    source.write_text(text)
    return f"{statistics.median(times[1:]):.1f} s, slowest {max(times[1:]):.1f} s"


async def tests_typescript(template: Template = HELLO) -> str:
    with TemporaryDirectory(dir=TARGET) as folder:
        project = new_project(folder, "typescript", template)
        run(project, "npm install --save-dev --no-audit --no-fund vitest@4.1.12")
        for runner, name in [("node:test", "node"), ("vitest", "vitest")]:
            text = JAVASCRIPT.format(runner=runner, tests=TESTS, input=json.dumps(template.input))
            (project / f"timed/{name}.test.js").write_text(text)
        subject = (project, project / f"{template.file}.ts", template.word)
        node = ("node --test --test-reporter tap timed/node.test.js", f"# pass {TESTS}")
        vitest = ("npx vitest run --testTimeout 600000 timed/vitest.test.js", f"{TESTS} passed")
        return (
            f"node:test {time_tests(*subject, *node)}; vitest {time_tests(*subject, *vitest)}; "
            f"node:test with crashes {time_tests(*subject, *node, crashes=True)}"
        )


async def tests_python(template: Template = HELLO) -> str:
    with TemporaryDirectory(dir=TARGET) as folder:
        project = new_project(folder, "python", template)
        subprocess.run([sys.executable, "-m", "venv", Path(folder, "tools")], check=True)
        run(project, "../tools/bin/pip install pytest==9.2.0")
        (project / "timed/test_runs.py").write_text(PYTHON.format(tests=TESTS, input=repr(template.input)))
        subject = (project, project / f"{template.file}.py", template.word)
        pytest = ("../tools/bin/pytest timed", f"{TESTS} passed")
        return f"pytest {time_tests(*subject, *pytest)}; with crashes {time_tests(*subject, *pytest, crashes=True)}"


async def tests_agent_typescript() -> str:
    return await tests_typescript(AGENT)


async def tests_agent_python() -> str:
    return await tests_python(AGENT)


CASES = [tests_typescript, tests_python, tests_agent_typescript, tests_agent_python]
