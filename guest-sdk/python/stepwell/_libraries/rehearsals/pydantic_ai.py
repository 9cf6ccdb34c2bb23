import importlib
import sys
from functools import partial
from typing import Any

from .models import Place
from .replies import ORIGIN

pydantic_ai: Any = sys.modules["pydantic_ai"]
# The library looks a model up in its price list, and compiles each pattern that it tries. This name makes it try all.
_UNLISTED = "unlisted"


def look_up(city: str) -> str:
    """Gives the weather.

    Args:
        city: Where.
    """
    return "Sunny."


def model_of(vendor: str, kind: str, name: str) -> Any:
    providers = importlib.import_module(f"pydantic_ai.providers.{vendor.lower()}")
    provider = getattr(providers, f"{vendor}Provider")(api_key="key", base_url=ORIGIN)
    return getattr(sys.modules[f"pydantic_ai.models.{vendor.lower()}"], kind)(name, provider=provider)


async def _agent(vendor: str, kind: str, name: str) -> None:
    model = model_of(vendor, kind, name)
    for output in (str, Place):
        agent = pydantic_ai.Agent(model, name="agent", instructions="Answer.", output_type=output, tools=[look_up])
        await agent.run("Hello.")
        async with agent.run_stream("Hello.") as stream:
            [part async for part in (stream.stream_text() if output is str else stream.stream_output())]


async def _history() -> None:
    pydantic_ai.messages.ModelMessagesTypeAdapter.rebuild()


SCENES = {
    "pydantic_ai": [_history],
    "pydantic_ai.models.openai": [
        partial(_agent, "OpenAI", "OpenAIChatModel", "gpt-4o"),
        partial(_agent, "OpenAI", "OpenAIResponsesModel", "gpt-4o"),
        partial(_agent, "OpenAI", "OpenAIChatModel", _UNLISTED),
    ],
    "pydantic_ai.models.anthropic": [
        partial(_agent, "Anthropic", "AnthropicModel", name) for name in ("claude-sonnet-4-5", _UNLISTED)
    ],
}
