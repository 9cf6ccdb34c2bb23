"""Serves the chat page, and passes its questions and approvals on to the chat's run.

The page makes up a secret key, and the run's id is its hash. So a chat is open only to those who have the page's whole
URL. But anyone can start a chat: check a login here before you use a model that costs money.
"""

import hashlib
import re
from pathlib import Path
from urllib.parse import parse_qsl

from stepwell import Context, Failure, Start, WebhookReply, WebhookRequest

PAGE = Path(__file__).with_name("page.html").read_text("utf-8")
LONGEST_QUESTION = 4000
# The page is sandboxed, so even its own requests come from another origin.
CORS = {"access-control-allow-origin": "*"}


async def serve(ctx: Context, request: WebhookRequest) -> WebhookReply:
    if request.method != "POST":
        return WebhookReply(status=200, headers={"content-type": "text/html; charset=utf-8"}, body=PAGE)
    status, body = await serve_form(ctx, dict(parse_qsl(request.body or "")))
    return WebhookReply(status=status, headers=CORS, body=body)


async def serve_form(ctx: Context, form: dict[str, str]) -> tuple[int, object]:
    """Sends the form's question or approval, if it has one, and replies with the chat's state and a link to it."""
    key, question, approval = form.get("key", ""), form.get("question"), form.get("approval")
    if not re.fullmatch("[0-9a-f]{32}", key):
        return 400, "This is not a chat's address."
    if question and not re.fullmatch("[0-9a-f]{32}", form.get("id", "")):
        return 400, "The question has no id."
    if question and len(question) > LONGEST_QUESTION:
        return 400, "The question is too long."
    if approval and not re.fullmatch("approval-[0-9a-f-]{36}", approval):
        return 400, "This is not an approval."
    run = f"chat-{hashlib.sha256(key.encode()).hexdigest()}"
    try:
        if question:
            start = Start(handler=ctx.info().handler, input={"turns": 0})
            await ctx.send_event(run, "question", question, start=start, idempotency_key=form["id"])
        if approval:
            await ctx.send_event(run, approval, form.get("approved") == "true", name="approval")
        # The page gets the whole state, so keep out of it whatever the user must not see, such as an approver's token.
        return 200, {"state": await ctx.get_state(run), "link": await ctx.create_link(run)}
    except Failure as failure:
        if failure.code == "run-not-found":
            return 200, {"state": {}, "link": None}
        if failure.code == "idempotency-conflict":
            return 409, "Another question has this id."
        if failure.code == "run-ended":
            return 409, "This chat has ended."
        raise
