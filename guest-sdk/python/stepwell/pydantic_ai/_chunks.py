"""Emits a model's text as chunks, while its step reads the stream."""

from collections.abc import AsyncIterable, AsyncIterator

from pydantic_ai import AgentStreamEvent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta

from . import _host

# A chunk has at most 64 KiB of JSON, in which a character takes up to six bytes.
_MOST_CHARACTERS = 10_000


async def emitting(events: AsyncIterable[AgentStreamEvent]) -> AsyncIterator[AgentStreamEvent]:
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                for start in range(0, len(text), _MOST_CHARACTERS):
                    _host.attempt().emit(text[start : start + _MOST_CHARACTERS])
        yield event
