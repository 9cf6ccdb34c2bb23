"""A mock of Slack's chat.postMessage, for the chat example: python3 slack.py [PORT].

As Slack does, it answers most errors with status 200 and `ok: false`, allows about one message a second
in a channel, and cuts text at 40,000 characters. A channel exists if its id starts with C.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

last_posts: dict[str, float] = {}


class Slack(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        channel, now = message.get("channel", ""), time.time()
        if self.path != "/api/chat.postMessage":
            self.answer(200, ok=False, error="unknown_method")
        elif self.headers["authorization"] != "Bearer open-sesame":
            self.answer(200, ok=False, error="invalid_auth")
        elif not channel.startswith("C"):
            self.answer(200, ok=False, error="channel_not_found")
        elif not message.get("text"):
            self.answer(200, ok=False, error="no_text")
        elif now - last_posts.get(channel, 0) < 1:
            self.answer(429, ok=False, error="ratelimited")
        else:
            last_posts[channel] = now
            print(channel, message.get("thread_ts", "-"), json.dumps(message["text"][:40_000]), flush=True)
            self.answer(200, ok=True, channel=channel, ts=f"{now:.6f}")

    def answer(self, status: int, **body: Any) -> None:
        self.send_response_only(status)
        if status == 429:
            self.send_header("retry-after", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 7233), Slack)
print(f"Slack is at http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
