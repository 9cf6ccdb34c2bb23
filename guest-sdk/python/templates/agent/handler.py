"""An agent with a chat page. agent.py has the agent, and web.py serves the page.

Try it with `stepwell run .`, or start `stepwell dev .` and open http://127.0.0.1:7230/webhooks/{{name}}.
"""

import logging
from dataclasses import dataclass
from datetime import timedelta

from agent import answer
from web import serve

from stepwell import Context, Failure, WebhookReply, WebhookRequest, handler
from stepwell.pydantic_ai import Conversation, SavedConversation

# How many earlier turns the model and the page get.
KEEP = 20


@dataclass
class Chat:
    turns: int
    saved: SavedConversation | None = None


@handler
async def main(ctx: Context, input: str | Chat | WebhookRequest | None) -> str | WebhookReply | None:
    if isinstance(input, WebhookRequest):
        # Any other object fits that type too, but a real request has a body, if only an empty one.
        if input.body is None and input.body_base64 is None:
            raise Failure("invalid-input", "the input is a question, as a JSON string")
        return await serve(ctx, input)
    if isinstance(input, Chat):
        await chat(ctx, input.turns, Conversation(saved=input.saved, keep=KEEP))
        return None
    return await answer(ctx, "model", input or "Will it rain in Oslo?", Conversation())


async def chat(ctx: Context, turns: int, conversation: Conversation) -> None:
    """Each turn is published under the name of its model's steps, by which the page knows whose tokens it reads."""
    while not conversation.should_continue_as_new:
        event = await ctx.wait_for_event("question", object, timeout=timedelta(days=7))
        if event is None:
            return
        turns += 1
        question = str(event.payload)
        name, turn = f"model-{turns}", {"number": turns, "question": question}
        ctx.set_state(f"model-{turns - KEEP - 1}", None)
        ctx.set_state(name, turn)
        ctx.report_status(f"Answering question {turns}")
        try:
            ctx.set_state(name, turn | {"answer": await answer(ctx, name, question, conversation)})
        except Failure as failure:
            if failure.code == "cancelled":
                raise
            logging.error(failure.message)
            ctx.set_state(name, turn | {"error": f"The agent could not answer ({failure.code})."})
        ctx.report_status(f"Answered question {turns}")
    # The run starts again from the top, so a replay stays short however long the chat gets.
    ctx.continue_as_new(Chat(turns, await conversation.save()))
