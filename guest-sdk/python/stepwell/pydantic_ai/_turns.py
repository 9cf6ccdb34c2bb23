"""Finds the turns in a list of messages. A turn starts with a user's prompt."""

from collections.abc import Sequence

from pydantic_ai import ModelMessage, ModelResponse, UserPromptPart


def starts(messages: Sequence[ModelMessage]) -> list[int]:
    """A request that follows tool calls has their results, so it starts no turn even if it has a prompt too."""
    return [
        index
        for index, message in enumerate(messages)
        if any(isinstance(part, UserPromptPart) for part in message.parts)
        if not (index and _calls_tools(messages[index - 1]))
    ]


def last(messages: Sequence[ModelMessage], count: int) -> list[ModelMessage]:
    """The last `count` turns. If there are fewer, it also gives what comes before the first."""
    found = [*starts(messages), len(messages)]
    return list(messages[found[-count - 1] :] if count < len(found) else messages)


def is_unfinished(messages: Sequence[ModelMessage]) -> bool:
    """Whether the last turn still lacks a reply, or the results of its tool calls."""
    turn = last(messages, 1)
    has_reply = any(isinstance(message, ModelResponse) for message in turn)
    return bool(turn) and (not has_reply or bool(awaited_tools(turn)))


def awaited_tools(messages: Sequence[ModelMessage]) -> list[str]:
    """The tools whose results a later run may still bring. The framework closes the calls of a turn that broke off."""
    if messages and messages[-1].state == "interrupted":
        return []
    answered: set[str | None] = set()
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            return [call.tool_name for call in message.tool_calls if call.tool_call_id not in answered]
        answered.update(getattr(part, "tool_call_id", None) for part in message.parts)
    return []


def _calls_tools(message: ModelMessage) -> bool:
    return isinstance(message, ModelResponse) and bool(message.tool_calls)
