"""A mock of OpenAI's chat completions, for the agent examples: python3 model.py [PORT].

Offered a tool, it calls the first one with each required argument set to the user's last word.
Otherwise it quotes the last message.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def deltas(request: Json) -> tuple[list[Json], str]:
    """The pieces of the reply, and why it ends."""
    last = request["messages"][-1]
    if request.get("tools") and last["role"] == "user":
        tool = request["tools"][0]["function"]
        word = last["content"].split()[-1].strip("?.!")
        arguments = json.dumps(dict.fromkeys(tool["parameters"].get("required", []), word))
        call = {"id": f"call_{len(request['messages'])}", "type": "function", "function": {"name": tool["name"]}}
        pieces: list[Json] = [
            call,
            {"function": {"arguments": arguments[:5]}},
            {"function": {"arguments": arguments[5:]}},
        ]
        return [{"tool_calls": [{"index": 0, **piece}]} for piece in pieces], "tool_calls"
    words = f"The {last['role']} said: {last['content']}".split(" ")
    return [{"content": word if index == 0 else f" {word}"} for index, word in enumerate(words)], "stop"


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != "Bearer open-sesame":
            self.refuse(401, "the key is open-sesame")
        elif self.path != "/v1/chat/completions" or not request.get("stream"):
            self.refuse(400, "this mock only streams /v1/chat/completions")
        else:
            print(self.path, json.dumps(request["messages"][-1]), flush=True)
            self.stream(request)

    def stream(self, request: Json) -> None:
        pieces, reason = deltas(request)
        chunks: list[Json] = [
            {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
            for delta, finish in [({"role": "assistant"}, None), *((piece, None) for piece in pieces), ({}, reason)]
        ]
        if request.get("stream_options", {}).get("include_usage"):
            read = len(json.dumps(request["messages"]).split())
            usage = {"prompt_tokens": read, "completion_tokens": len(pieces), "total_tokens": read + len(pieces)}
            chunks.append({"choices": [], "usage": usage})
        head = {"id": "chatcmpl-mock", "object": "chat.completion.chunk", "created": 0, "model": request["model"]}
        self.begin(200, "text/event-stream")
        for data in [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]:
            self.wfile.write(f"data: {data}\n\n".encode())

    def refuse(self, status: int, message: str) -> None:
        self.begin(status, "application/json")
        self.wfile.write(json.dumps({"error": {"message": message}}).encode())

    def begin(self, status: int, content_type: str) -> None:
        self.send_response_only(status)
        self.send_header("content-type", content_type)
        self.send_header("connection", "close")
        self.end_headers()


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 7232), Model)
print(f"The model is at http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
