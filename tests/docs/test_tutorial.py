"""Follows the tutorial in one shell: saves each titled block, runs each command, and looks for its output."""

import os
import shlex
import signal
import subprocess
import tempfile
import unittest
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from manual import ROOT, Block, blocks


def script():
    yield "set -eu"
    for block, following in pairwise([*blocks(ROOT / "docs/tutorial.md"), Block("", "", "")]):
        if block.title:
            yield f"printf %s {shlex.quote(block.text)} >{block.title}"
        elif block.language == "sh":
            lines = following.text.splitlines() if following.language == "text" else []
            shows = " && ".join(f"grep -qF -- {shlex.quote(line.strip())} printed" for line in lines if line) or "true"
            # A reader takes a moment before looking, in which the run gets to its wait.
            if block.text == "stepwell inbox\n":
                yield f"for _ in {{1..600}}; do stepwell inbox &>printed; {shows} && break; sleep 0.1; done"
            yield f"{{\n{block.text}}} >>printed 2>&1"
            yield f"{shows} || exit; cat printed; : >printed"


class TutorialTest(unittest.TestCase):
    def test_each_command_works_and_prints_what_the_page_says(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        env = {name: value for name, value in os.environ.items() if not name.startswith("STEPWELL_")}
        env |= {"PATH": f"{ROOT}/target/release:{env['PATH']}", "STEPWELL_LISTEN": "127.0.0.1:0"}
        text = "\n".join(script())
        self.assertGreater(text.count("grep"), 5)
        with (folder / "log").open("w") as log:
            shell = subprocess.Popen(["bash", "-c", text], cwd=folder, env=env, stdout=log, start_new_session=True)
        try:
            code = shell.wait(timeout=900)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        self.assertEqual(code, 0, (folder / "log").read_text() + (folder / "printed").read_text())
