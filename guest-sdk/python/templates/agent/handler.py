"""An agent with a chat page. agent.py has the agent, and web.py serves the page.

Try it with `stepwell run .`, or start `stepwell dev .` and open http://127.0.0.1:7230/webhooks/{{name}}.
"""

import logging
from dataclasses import dataclass
from datetime import timedelta

from agent import answer
from web import serve

from stepwell import Context, Failure, WebhookReply, WebhookRequest, attempt, handler
from stepwell.pydantic_ai import Conversation, SavedConversation

# How many earlier turns the model and the page get.
KEEP = 20
# Left uncaught, these block the run until you have fixed the code and resumed it.
BUGS = {"bug", "in-body", "invalid-name", "invalid-option", "queue-denied", "too-many-pending"}
# Left uncaught, these would fail the run, and so end the chat.
OTHER_MISTAKES = {"handler-not-found", "http-denied", "invalid-json", "secret-denied"}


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
            if failure.code == "cancelled" or failure.code in BUGS:
                raise
            logging.error(failure.message)
            is_key_wrong = isinstance(failure.details, dict) and failure.details.get("status") == 401
            if is_key_wrong or failure.code in OTHER_MISTAKES:
                await block_until_resumed(ctx, failure)
            ctx.set_state(name, turn | {"error": f"The agent could not answer ({failure.code})."})
        ctx.report_status(f"Answered question {turns}")
    # The run starts again from the top, so a replay stays short however long the chat gets. It also moves to the
    # current version, which must therefore accept this input.
    ctx.continue_as_new(Chat(turns, await conversation.save()), latest_version=True)


async def block_until_resumed(ctx: Context, failure: Failure) -> None:
    """The journal keeps the failure, so no fix can save the turn. The second attempt, after a resume, moves on."""

    def fail_once() -> None:
        if attempt().number == 1:
            raise Failure(failure.code, failure.message, retryable=True)

    await ctx.step("mistake", fail_once, attempts=1, on_exhausted="block")
