"""Pydantic AI's conformance suite, from its installed package, against the host whose address is in url.txt."""

import json
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from pydantic_ai.durable_exec import conformance as suite

from stepwell.pydantic_ai import StepwellDurability

HOST = Path(__file__).with_name("url.txt").read_text().strip()


def call(path, body=None):
    request = Request(f"{HOST}/v1/runs{path}", None if body is None else json.dumps(body).encode())
    with build_opener(ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def journal_of(id):
    return call(f"/{id}/journal?limit=1000")["items"]


def named(entries, kind):
    return [entry["name"] for entry in entries if entry["kind"] == kind]


class Engine:
    name = "Stepwell"

    def durability(self):
        return StepwellDurability()

    async def run(self, agent, prompt):
        return self.outcome(
            call("", {"handler": "conformance", "input": {"agent": agent.name, "prompt": prompt}})["id"]
        )

    async def recover(self, run, *, after=None):
        """A fork replays a copy of the journal's start in a new instance, as a host does after a crash."""
        results = [entry for entry in journal_of(run.id) if entry["kind"] == "step.completed"][:after]
        last = results[-1]["seq"]
        recovered = self.outcome(call(f"/{run.id}/fork", {"from": last})["id"])
        # The suite counts requests in its own process, where none is made. So this checks that no body ran again.
        started = named([entry for entry in journal_of(recovered.id) if entry["seq"] > last], "step.started")
        assert len(started) == len(run.units) - len(results), f"the recovery has started {started}"
        return recovered

    def outcome(self, id):
        run = call(f"/{id}?wait=60s")
        entries = journal_of(id)
        if run["status"] == "completed":
            output = run["output"]["output"]
            # The suite looks for these in its own memory.
            suite._OBSERVED.update(run["output"]["observed"])
            suite._swapped.extend(run["output"]["swapped"])
        else:
            output = RuntimeError(f"the run is {run['status']}: {run['error']}")
        return suite.EngineRun(id, output, named(entries, "step.completed"), failed=named(entries, "step.failed"))


class TestStepwell(suite.DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self):
        return Engine()
