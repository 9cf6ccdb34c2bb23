"""A mock of a shop's API, for the order example: python3 shop.py [PORT]."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != "Bearer open-sesame":
            self.answer(401, "the key is open-sesame")
            return
        print(self.path, json.dumps(order), "with the key", self.headers["idempotency-key"], flush=True)
        self.answer(200, f"{self.path[1:]}: {order['item']} for {order['cents']} cents")

    def answer(self, status: int, text: str) -> None:
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(text).encode())


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 7231), Shop)
print(f"The shop is at http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
