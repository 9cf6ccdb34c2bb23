"""A conversation's saved messages. Handler code has only a placeholder for them, which a body expands."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.messages import repair_messages
from pydantic_ai.models import Model, ModelRequestParameters

from .._blob import Blob
from . import _host, _turns

_KEY = "stepwell_saved"
# Whoever reads the placeholder without the adapter is told the truth.
_TEXT = "(The earlier messages of this conversation are saved elsewhere, and are not shown here.)"


class Part(TypedDict):
    """What one save has stored."""

    blob: Blob
    turns: int


async def store(messages: Sequence[ModelMessage]) -> Blob:
    # Each request repeats the agent's instructions, and a model gets only the newest.
    bare = [replace(one, instructions=None) if isinstance(one, ModelRequest) else one for one in messages]
    return await _host.attempt().put_blob(ModelMessagesTypeAdapter.dump_json(bare), type="application/json")


def placeholder(parts: Sequence[Part], turns: int | None) -> list[ModelMessage]:
    """Stands for that many of the last turns. It is a whole turn, because the framework merges a lone request."""
    marker = {"blobs": [part["blob"] for part in parts], "turns": turns}
    # The framework also merges adjacent responses that name no model.
    reply = ModelResponse([TextPart(_TEXT)], model_name=_KEY, metadata={_KEY: marker})
    return [ModelRequest([UserPromptPart(_TEXT)]), reply]


def is_in(messages: Sequence[ModelMessage]) -> bool:
    return any(_KEY in (message.metadata or {}) for message in messages)


async def expand(messages: list[ModelMessage], model: Model, parameters: ModelRequestParameters) -> list[ModelMessage]:
    if not is_in(messages):
        return messages
    whole: list[ModelMessage] = []
    for message in messages:
        if marker := (message.metadata or {}).get(_KEY):
            saved = [message for blob in marker["blobs"] for message in await _load(blob)]
            if marker["turns"] is not None:
                saved = _turns.last(saved, marker["turns"])
            # The agent's loop has done both for the other messages.
            whole += model.prepare_messages(repair_messages(saved), parameters)
        elif isinstance(message, ModelRequest):
            if parts := [part for part in message.parts if getattr(part, "content", None) != _TEXT]:
                whole.append(replace(message, parts=parts))
        else:
            whole.append(message)
    # This merges the requests that meet at a seam.
    return repair_messages(whole, repair_last_response=False)


async def _load(blob: Blob) -> list[ModelMessage]:
    reply = await _host.attempt().get_blob(blob)
    return ModelMessagesTypeAdapter.validate_json(b"".join([chunk async for chunk in reply.chunks()]))
