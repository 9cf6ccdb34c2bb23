"""A chat agent that lives until it is cancelled. `docs/control.md` walks through it.

It reads `message` events, streams each reply, asks before it books anything, and publishes its answers.
A message that comes in the middle of a model call cuts that short, and is read at once.
"""

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from stepwell import Context, Failure, handler
from stepwell.pydantic_ai import Conversation, SavedConversation, StepwellDurability, handler_context

agent = Agent(
    name="chat",
    # All approvals have one type of event, so only one may be open at a time.
    model_settings={"parallel_tool_calls": False},
    capabilities=[StepwellDurability(stream=True, model_step_config={"interrupt_on": "message"})],
)


@agent.tool_plain(durable=False)
async def book_trip(city: str) -> str:
    """Books a trip to a city, if the user approves."""
    ctx = handler_context()
    ctx.report_status("waiting for approval")
    approval = await ctx.wait_for_event("approval", object, prompt=f"Book a trip to {city}? Answer true or false.")
    ctx.report_status("thinking")
    return await ctx.step("book", book, city) if approval.payload is True else "The user said no."


def book(city: str) -> str:
    return f"Booked a trip to {city}"


@handler
async def chat(ctx: Context, saved: SavedConversation | None) -> None:
    conversation = Conversation(saved=saved, keep=50)
    while not conversation.should_continue_as_new:
        ctx.report_status("waiting for a message")
        event = await ctx.wait_for_event("message", object)
        ctx.report_status("thinking")
        try:
            await ctx.publish("reply", await answer(ctx, conversation, str(event.payload)))
        except Failure as failure:
            if failure.code != "interrupted":
                raise
    ctx.continue_as_new(await conversation.save())


async def answer(ctx: Context, conversation: Conversation, message: str) -> str | None:
    provider = OpenAIProvider(base_url=ctx.config("api"), api_key="{{secret:model-key}}")
    model = OpenAIChatModel(ctx.config("model") or "", provider=provider)
    async with agent.iter(message, model=model, message_history=conversation.messages) as run:
        try:
            async for _ in run:
                pass
        finally:
            # The model must also learn of a turn that was cut short, since that may have booked a trip.
            conversation.add(*run.new_messages())
    return run.result.output if run.result else None
