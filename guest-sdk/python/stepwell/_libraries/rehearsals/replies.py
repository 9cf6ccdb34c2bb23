"""The canned replies. Each has every part that real replies often have, since a library sets up each on first sight."""

import json
import re
from collections.abc import Iterator
from typing import Any

ORIGIN = "https://rehearsal.invalid"
TOOL = "look_up"
# It serves as a tool's arguments, as structured output and as plain text.
_VALUE = {"city": "Oslo"}
_TEXT = json.dumps(_VALUE)

Json = dict[str, Any]


def reply(url: str, body: bytes) -> tuple[int, str, list[bytes]]:
    """Returns the status, the content type and the chunks."""
    forms = _FORMS.get(url.partition("?")[0].rpartition("/")[2])
    if forms is None:
        return 200, "application/json; charset=utf-8", [_TEXT.encode()]
    request = json.loads(body)
    if request["model"] == "busy":
        error = {"type": "error", "error": {"type": "busy", "code": "busy", "message": "Busy."}}
        return 429, "application/json", [json.dumps(error).encode()]
    whole, events = forms
    value = whole(_tool_to_call(request))
    if request.get("stream"):
        content_type, chunks = "text/event-stream", [_event(one) for one in events(value)]
    else:
        content_type, chunks = "application/json", [json.dumps(value)]
    # An SDK reads a reply that does not fit its types in another way, as it must once the API has moved on.
    if request["model"] == "unfamiliar":
        chunks = [re.sub('"(id|index|sequence_number|text)":', '"other":', chunk) for chunk in chunks]
    return 200, content_type, [chunk.encode() for chunk in chunks]


def _event(data: Json) -> str:
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"


def _tool_to_call(request: Json) -> str | None:
    """Calls each tool once, in order."""
    history = json.dumps(request.get("messages") or request.get("input"))
    names = (tool.get("function", tool)["name"] for tool in request.get("tools", []))
    return next((name for name in names if f'"{name}"' not in history), None)


def _completion(tool: str | None) -> Json:
    message: Json = {"role": "assistant", "content": None if tool else _TEXT, "refusal": None, "annotations": []}
    if tool:
        message["tool_calls"] = [{"id": tool, "type": "function", "function": {"name": tool, "arguments": _TEXT}}]
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o",
        "service_tier": "default",
        "system_fingerprint": "1",
        "choices": [
            {"index": 0, "message": message, "logprobs": None, "finish_reason": "tool_calls" if tool else "stop"}
        ],
        "usage": {
            "prompt_tokens": 1,
            "completion_tokens": 1,
            "total_tokens": 2,
            "prompt_tokens_details": {"cached_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _completion_chunks(completion: Json) -> Iterator[Json]:
    (choice,) = completion["choices"]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    calls = [call | {"index": 0} for call in choice["message"].get("tool_calls", [])]
    for delta in [{"role": "assistant"}, {"tool_calls": calls} if calls else {"content": _TEXT}, {}]:
        yield chunk | {
            "choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else choice["finish_reason"]}]
        }
    yield chunk | {"choices": [], "usage": completion["usage"]}


def _response(tool: str | None) -> Json:
    text = {"type": "output_text", "text": _TEXT, "annotations": [], "logprobs": []}
    message = {"type": "message", "role": "assistant", "content": [text]}
    call = {"type": "function_call", "call_id": tool, "name": tool, "arguments": _TEXT}
    reasoning = {"type": "reasoning", "id": "1", "summary": [{"type": "summary_text", "text": "Hm."}]}
    return {
        "id": "1",
        "object": "response",
        "created_at": 1,
        "model": "gpt-4o",
        "status": "completed",
        "error": None,
        "instructions": "Answer.",
        "metadata": {},
        "output": [reasoning, (call if tool else message) | {"id": "2", "status": "completed"}],
        "parallel_tool_calls": True,
        "reasoning": {"effort": "low", "summary": None},
        "service_tier": "default",
        "temperature": 1.0,
        "text": {"format": {"type": "text"}, "verbosity": "medium"},
        "tool_choice": "auto",
        "tools": [{"type": "function", "name": TOOL, "parameters": {}, "strict": True}],
        "truncation": "disabled",
        "usage": {
            "input_tokens": 1,
            "output_tokens": 1,
            "total_tokens": 2,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _response_events(response: Json) -> Iterator[Json]:
    def event(kind: str, **fields: Any) -> Json:
        return {"type": f"response.{kind}", "sequence_number": 1, **fields}

    for kind in ("created", "in_progress"):
        yield event(kind, response=response | {"status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(response["output"]):
        place = {"item_id": item["id"], "output_index": index}
        empty: Json = {"content": [], "arguments": "", "summary": []}
        yield event("output_item.added", output_index=index, item={key: empty.get(key, item[key]) for key in item})
        for part in item.get("content", []):
            yield event("content_part.added", **place, content_index=0, part=part | {"text": ""})
            yield event("output_text.delta", **place, content_index=0, delta=_TEXT, logprobs=[])
            yield event("output_text.done", **place, content_index=0, text=_TEXT, logprobs=[])
            yield event("content_part.done", **place, content_index=0, part=part)
        if "arguments" in item:
            yield event("function_call_arguments.delta", **place, delta=_TEXT)
            yield event("function_call_arguments.done", **place, name=item["name"], arguments=_TEXT)
        yield event("output_item.done", output_index=index, item=item)
    yield event("completed", response=response)


def _message(tool: str | None) -> Json:
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "1"}
    block = {"type": "tool_use", "id": tool, "name": tool, "input": _VALUE} if tool else {"type": "text", "text": _TEXT}
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": [thinking, block],
        "stop_reason": "tool_use" if tool else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": 1,
            "output_tokens": 1,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": 0},
            "service_tier": "standard",
        },
    }


def _message_events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        empty: Json = {"text": "", "thinking": "", "signature": "", "input": {}}
        yield {
            "type": "content_block_start",
            "index": index,
            "content_block": {key: empty.get(key, block[key]) for key in block},
        }
        deltas = [
            {"type": f"{key}_delta", key: block[key]} for key in ("text", "thinking", "signature") if key in block
        ]
        for delta in deltas or [{"type": "input_json_delta", "partial_json": _TEXT}]:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _embeddings(tool: str | None) -> Json:
    data = [{"object": "embedding", "index": 0, "embedding": "AACAPw=="}]
    return {"object": "list", "model": "1", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}


# By the last word of the path: how to make the whole reply, and how to stream that.
_FORMS: dict[str, Any] = {
    "completions": (_completion, _completion_chunks),
    "responses": (_response, _response_events),
    "messages": (_message, _message_events),
    "embeddings": (_embeddings, None),
}
