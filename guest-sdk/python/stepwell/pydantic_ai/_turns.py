"""Finds the turns in a list of messages. A turn starts with a user's prompt."""

from collections.abc import Sequence

from pydantic_ai import ModelMessage, ModelRequest, ModelResponse, UserPromptPart


def starts(messages: Sequence[ModelMessage]) -> list[int]:
    """A request that follows tool calls has their results, so it starts no turn even if it has a prompt too."""
    return [
        index
        for index, message in enumerate(messages)
        if any(isinstance(part, UserPromptPart) for part in message.parts)
        if not (index and _calls(messages[index - 1]))
    ]


def last(messages: Sequence[ModelMessage], count: int) -> list[ModelMessage]:
    """The last `count` turns. If there are fewer, it also gives what comes before the first."""
    found = [*starts(messages), len(messages)]
    return list(messages[found[-count - 1] :] if count < len(found) else messages)


def is_unfinished(messages: Sequence[ModelMessage]) -> bool:
    """Whether the last turn still lacks a reply, or the results of its tool calls."""
    turn = last(messages, 1)
    return bool(turn and _calls(turn[-1])) or (bool(turn) and not any(isinstance(one, ModelResponse) for one in turn))


def unanswered_tools(messages: Sequence[ModelMessage]) -> list[str]:
    """Some models use an id again in a later reply, so each reply's calls are matched before the next's."""
    unanswered: list[str] = []
    calls: dict[str, str] = {}
    for message in messages:
        if isinstance(message, ModelRequest):
            for part in message.parts:
                calls.pop(getattr(part, "tool_call_id", ""), None)
        else:
            unanswered += calls.values()
            calls = _calls(message)
    return [*unanswered, *calls.values()]


def _calls(message: ModelMessage) -> dict[str, str]:
    calls = message.tool_calls if isinstance(message, ModelResponse) else []
    return {call.tool_call_id: call.tool_name for call in calls}
