"""The time from saving a file under `stepwell dev` to the first result."""

import asyncio
import random
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import host as hosts
from host import TARGET, Host, serving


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


async def edit_template(language: str, template: str, file: str, word: str, input: Any) -> str:
    with TemporaryDirectory(dir=TARGET) as folder:
        project = Path(folder, template)
        # Release 1 has one template, and refuses the flag.
        flags = [] if template == "hello" else ["--template", template]
        subprocess.run([hosts.binary, "new", project, "--lang", language, *flags], check=True, capture_output=True)
        # The edits would fail the scenarios, which `dev` runs after it has deployed.
        shutil.rmtree(project / "scenarios")
        async with serving(words=["dev", str(project)]) as host:
            return await time_edits(host, project / file, word, input)


async def edit(language: str = "typescript", file: str = "handler.ts") -> str:
    """The handler of a new project sleeps for 0.1 s, which the figure includes."""
    return await edit_template(language, "hello", file, "Hello", None)


async def edit_agent(language: str = "typescript", file: str = "agent.ts") -> str:
    """The project imports the AI SDK or Pydantic AI, and its run makes two calls to its canned model."""
    return await edit_template(language, "agent", file, "sunny", "Will it rain in Oslo?")


async def edit_python() -> str:
    return await edit("python", "handler.py")


async def edit_agent_python() -> str:
    return await edit_agent("python", "agent.py")


CASES = [edit, edit_agent, edit_python, edit_agent_python]
