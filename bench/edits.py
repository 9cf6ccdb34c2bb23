"""The time from saving a file under `stepwell dev` to the first result."""

import asyncio
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import host as hosts
from host import TARGET, Host, serving

EXAMPLES = TARGET.parent / "examples"


async def time_edits(host: Host, source: Path, word: str, input: Any) -> str:
    """Changes `word` in the source, and waits for a run whose output has the change."""
    text, handler = source.read_text(), (await host.line())["handler"]
    await host.complete(handler, input)
    deploys, totals = list[float](), list[float]()
    while len(totals) < 9 and sum(totals) < 60:
        # A save may come at any point between two of the host's checks.
        await asyncio.sleep(1 + random.random() / 2)
        edited = f"{word} {len(totals)}"
        saved = time.perf_counter()
        source.write_text(text.replace(word, edited))
        await host.line()
        deploys.append(time.perf_counter() - saved)
        output = await host.complete(handler, input)
        totals.append(time.perf_counter() - saved)
        if edited not in output:
            raise RuntimeError(f"the output {output!r} lacks the edit")
    median = statistics.median
    return (
        f"{median(totals):.2f} s, deployed after {median(deploys):.2f} s, slowest of {len(totals)} {max(totals):.2f} s"
    )


async def edit(language: str = "typescript", entry: str = "handler.ts") -> str:
    """The handler of a new project sleeps for 0.1 s, which the figure includes."""
    with TemporaryDirectory(dir=TARGET) as folder:
        project = Path(folder, "hello")
        subprocess.run([hosts.binary, "new", project, "--lang", language], check=True, stdout=subprocess.DEVNULL)
        async with serving(words=["dev", str(project)]) as host:
            return await time_edits(host, project / entry, "Hello", None)


async def edit_agent(language: str = "typescript", entry: str = "handler.ts") -> str:
    """The project imports openai, with zod or pydantic, and its run makes two calls to a mock of the model."""
    model = await asyncio.create_subprocess_exec(sys.executable, EXAMPLES / "mocks/model.py", "0", stdout=-1)
    assert model.stdout
    try:
        origin = (await model.stdout.readline()).decode().split()[-1]
        with TemporaryDirectory(dir=TARGET) as folder:
            project = Path(folder, "agent")
            shutil.copytree(
                EXAMPLES / f"agent-{language}", project, ignore=shutil.ignore_patterns(".*", "node_modules")
            )
            words = ["dev", str(project), "--allow-http", origin, "--config", f"api={origin}/v1"]
            async with serving(words=words) as host:
                await host.call("PUT", "/v1/secrets/model-key", {"value": "open-sesame", "origins": [origin]})
                return await time_edits(host, project / entry, "Sunny", "Will it rain in Oslo?")
    finally:
        model.kill()
        await model.wait()


async def edit_python() -> str:
    return await edit("python", "handler.py")


async def edit_agent_python() -> str:
    return await edit_agent("python", "handler.py")


CASES = [edit, edit_agent, edit_python, edit_agent_python]
