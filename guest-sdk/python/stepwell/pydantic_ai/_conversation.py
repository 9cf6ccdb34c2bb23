"""A chat's messages, across turns and `continue_as_new`."""

import asyncio
from dataclasses import replace
from itertools import takewhile
from typing import Any, NotRequired, TypedDict

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse, SystemPromptPart
from pydantic_ai.exceptions import UserError

from . import _host, _saved, _turns

# A replay runs the agent's loop again for each reply, and reads each message.
_MOST_REPLIES = 10
_MOST_BYTES = 256 * 1024


class SavedConversation(TypedDict):
    """JSON for the input of `continue_as_new`. It names every blob that is still needed, so the run holds them."""

    parts: list[_saved.Part]
    system: NotRequired[list[Any]]


class Conversation:
    """Pass its `messages` as the `message_history` of a run, and `add` that run's new messages.

    With `keep`, a run gets only that many earlier turns. A turn starts with a user's prompt.
    """

    def __init__(self, *, saved: SavedConversation | None = None, keep: int | None = None) -> None:
        if keep is not None and not (isinstance(keep, int) and keep >= 0):
            raise UserError(f"`keep` is {keep!r}; give a whole number of turns, or `None` for all")
        self._keep = keep
        self._parts = list(saved["parts"]) if saved else []
        self._system = ModelMessagesTypeAdapter.validate_python(saved.get("system", [])) if saved else []
        """The framework puts a system prompt in the first request only, so it is kept when that turn is dropped."""
        self._unsaved: list[ModelMessage] = []
        self._saving = asyncio.Lock()
        self._replies = self._bytes = 0

    @property
    def messages(self) -> list[ModelMessage]:
        """One turn stands in for the saved ones, and the model's step replaces it with them."""
        unsaved, parts, saved_turns = self._context()
        return [*self._system, *(_saved.placeholder(parts, saved_turns) if parts else []), *unsaved]

    @property
    def should_continue_as_new(self) -> bool:
        """Whether so much has been added since this object was made that a replay would become slow."""
        return self._replies >= _MOST_REPLIES or self._bytes >= _MOST_BYTES

    def add(self, *messages: ModelMessage) -> None:
        for message in messages:
            if not isinstance(message, ModelRequest | ModelResponse):
                kind = type(message).__name__
                raise UserError(f"`add` takes messages, not a {kind}; write `add(*result.new_messages())`")
        if _saved.is_in(messages):
            raise UserError("`add` was given the conversation's own messages; give it only `result.new_messages()`")
        added = list(messages)
        if not (self._system or self._parts or self._unsaved):
            self._system, added = _split_off_system_prompt(added)
        self._unsaved += added
        self._replies += sum(isinstance(message, ModelResponse) for message in added)
        self._bytes += len(ModelMessagesTypeAdapter.dump_json(added))

    async def save(self) -> SavedConversation:
        """Stores the messages that are new since the last save in a blob, with a step named `save-conversation`."""
        async with self._saving:
            new, parts, _ = self._context()
            if awaited := _turns.awaited_tools(new):
                raise UserError(
                    f"the conversation cannot be saved, because a call of {awaited[0]!r} has no result; "
                    "finish that turn first"
                )
            count = len(self._unsaved)
            if new:
                blob = await _host.step("save-conversation", lambda: _saved.store(new), {})
                parts.append({"blob": blob, "turns": len(_turns.starts(new))})
            self._parts = parts
            del self._unsaved[:count]
        saved: SavedConversation = {"parts": list(parts)}
        if self._system:
            saved["system"] = ModelMessagesTypeAdapter.dump_python(self._system, mode="json")
        return saved

    def _context(self) -> tuple[list[ModelMessage], list[_saved.Part], int | None]:
        """The unsaved messages that `keep` leaves, the parts that it still needs, and how many of their turns."""
        if self._keep is None:
            return list(self._unsaved), list(self._parts), None
        turns = self._keep + _turns.is_unfinished(self._unsaved)
        unsaved = _turns.last(self._unsaved, turns)
        wanted = missing = turns - len(_turns.starts(unsaved))
        first = len(self._parts)
        while first and missing > 0:
            first -= 1
            missing -= self._parts[first]["turns"]
        return unsaved, self._parts[first:], wanted


def _split_off_system_prompt(messages: list[ModelMessage]) -> tuple[list[ModelMessage], list[ModelMessage]]:
    if not (messages and isinstance(first := messages[0], ModelRequest)):
        return [], messages
    system = list(takewhile(lambda part: isinstance(part, SystemPromptPart), first.parts))
    rest = [replace(first, parts=first.parts[len(system) :])] if len(system) < len(first.parts) else []
    return [ModelRequest(system)] if system else [], [*rest, *messages[1:]]
