"""The agent: Pydantic AI's ordinary code, with `StepwellDurability` among its capabilities.

Each call of the model or of a tool is then a step, so a crash repeats no call that has finished.
"""

import uuid
from datetime import timedelta

from canned_model import canned_model
from pydantic_ai import Agent
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from stepwell import Context
from stepwell.pydantic_ai import Conversation, StepwellDurability, handler_context

agent = Agent(
    name="travel",
    instructions="You are a travel agent. Be brief.",
    capabilities=[StepwellDurability(stream=True)],
)


# This is a step's body, so it may make requests.
@agent.tool_plain
async def forecast(city: str) -> str:
    """Gives the weather forecast for a city."""
    return f"It is sunny in {city}."


# With `durable=False` a tool is no step, but handler code. So it may wait for days, and have steps of its own.
@agent.tool_plain(durable=False)
async def book(city: str) -> str:
    """Books a trip to a city, if the user approves."""
    ctx = handler_context()
    if not await is_approved(ctx, f"Book a trip to {city}?"):
        return "The trip was not approved."
    return await ctx.step("book", lambda: f"Your trip to {city} is booked.")


async def answer(ctx: Context, name: str, question: str, conversation: Conversation) -> str:
    """Adds the turn to the conversation. The model's steps get `name`, and stream their tokens as the run's chunks."""
    history, metadata = conversation.messages, {"stepwell": {"name": name}}
    async with agent.iter(question, model=model_of(ctx), message_history=history, metadata=metadata) as run:
        try:
            async for _ in run:
                pass
        finally:
            # The model must also learn of a turn that has failed after a tool's call, which may have booked a trip.
            parts = [part for message in run.new_messages() for part in message.parts]
            if run.result or any(part.part_kind == "tool-return" for part in parts):
                conversation.add(*run.new_messages())
    assert run.result
    return run.result.output


async def is_approved(ctx: Context, prompt: str) -> bool:
    """The page and `stepwell inbox` show the prompt. Each has its own event, so no answer approves another."""
    kind = f"approval-{uuid.uuid4()}"
    ctx.set_state(kind, prompt)
    ctx.report_status("Waiting for an approval")
    try:
        event = await ctx.wait_for_event(kind, object, name="approval", prompt=prompt, timeout=timedelta(days=3))
        return event is not None and event.payload is True
    finally:
        ctx.set_state(kind, None)
        ctx.report_status("Answering")


def model_of(ctx: Context) -> Model:
    if not (name := ctx.config("model")):
        return canned_model
    api = ctx.config("api") or "https://api.openai.com/v1"
    # The host fills the key in as a request leaves, so the handler never sees it.
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=api, api_key="{{secret:model-key}}"))
