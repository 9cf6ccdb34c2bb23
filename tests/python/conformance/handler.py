"""Runs one agent of Pydantic AI's conformance suite, given its name.

An agent cannot pass from pytest's process into a handler, so the suite's own functions build it again here.
"""

from pathlib import Path

from pydantic_ai.durable_exec import conformance as suite

from stepwell import handler
from stepwell.pydantic_ai import StepwellDurability


def agent_named(name):
    durability = StepwellDurability(model_step_config={"delay": 0})
    if name == "concurrent_units_agent":
        return suite._concurrent_calls_agent(durability)
    for cell, calls in [*suite.CALLS.items(), *((cell, run.calls) for cell, run in suite.SCENARIO_RUNS.items())]:
        if name == f"{cell.replace('.', '_')}_agent":
            observer = name if cell in suite.SCENARIO_RUNS else None
            return suite._agent(name, calls, calls.build(Path("/unused")), durability, observer=observer)
    raise LookupError(f"the suite has no agent named {name}")


@handler
async def main(ctx, input):
    result = await agent_named(input["agent"]).run(input["prompt"])
    return {"output": result.output, "observed": suite._OBSERVED, "swapped": suite._swapped}
