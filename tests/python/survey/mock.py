"""Stands in for the vendors' APIs on loopback, with HTTPS, and prints its address.

`GET /seen` takes the requests so far.
"""

import io
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

# These are the same from one call to the next, and between two Pythons.
COMPARED = ["content-type", "idempotency-key", "stripe-version", "x-amz-target", "x-goog-api-key", "cookie"]
DECLINED = {"error": {"type": "card_error", "code": "card_declined", "message": "Your card was declined."}}
GEMINI = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hello"}]}, "finishReason": "STOP"}]}
REPLIES = {
    "/v1/customers": (200, {"object": "customer", "id": "cus_1", "email": "ada@example.com"}),
    "/v1/payment_intents": (402, DECLINED),
    "/v1/invoices": (200, {"object": "list", "url": "/v1/invoices", "has_more": True, "data": [{"id": "in_1"}]}),
    "/v1/invoices?starting_after=in_1": (200, {"object": "list", "has_more": False, "data": [{"id": "in_2"}]}),
    "/slack/chat.postMessage": (200, {"ok": True, "ts": "1.2"}),
    "/slack/conversations.join": (200, {"ok": False, "error": "channel_not_found"}),
    "/2010-04-01/Accounts/AC1/Messages.json": (201, {"sid": "SM1", "date_sent": "Fri, 01 Jan 2027 10:00:00 +0000"}),
    "/v3/mail/send": (202, {}),
    "/sqs/": (200, {"MessageId": "m-1"}),
    "/dynamodb/": (200, {"Item": {"id": {"S": "a"}, "total": {"N": "12.50"}}}),
    "/v1/models/gemini:generateContent": (200, GEMINI),
}
seen, objects = [], {}


def unchunk(file):
    """Over HTTPS, S3's uploads have chunks of their own inside those of HTTP."""
    content = b""
    while size := int(file.readline(), 16):
        content += file.read(size + 2)[:size]
    while file.readline().strip():
        pass
    return content


class Mock(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        is_chunked = "transfer-encoding" in self.headers
        body = unchunk(self.rfile) if is_chunked else self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/seen":
            taken, seen[:] = seen[:], []
            return self.reply(200, taken)
        headers = {name: self.headers[name] for name in COMPARED if name in self.headers}
        seen.append([self.command, self.path, headers, self.credentials(body), body.decode("latin-1")])
        if self.path.startswith("/bucket/"):
            if self.command == "PUT":
                objects[self.path] = unchunk(io.BytesIO(body))
                return self.reply(200, b"")
            found = objects.get(self.path)
            return self.reply(200, found) if found else self.reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
        if self.path == "/login":
            return self.reply(302, b"", {"location": "/account", "set-cookie": "session=1"})
        self.reply(*REPLIES.get(self.path) or REPLIES.get(urlsplit(self.path).path) or (200, b"ok"))

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def credentials(self, body):
        """AWS's signature depends on the time, so it is checked here."""
        given = self.headers.get("authorization", "")
        if not given.startswith("AWS4"):
            return given
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        fields = dict(field.strip(",").split("=") for field in given.split()[1:])
        signed = {name: self.headers[name] for name in fields["SignedHeaders"].split(";")}
        request = AWSRequest(self.command, f"https://{self.headers['host']}{self.path}", signed, body)
        request.context["timestamp"] = self.headers["x-amz-date"]
        _, _, region, service, _ = fields["Credential"].split("/")
        signer = S3SigV4Auth(Credentials("dummy", "dummy"), service, region)
        wanted = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        assert fields["Signature"] == wanted
        return f"signed for {service}"

    def reply(self, status, content, headers=()):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"content-length": len(body), "content-type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *arguments):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("certificate.pem", "key.pem")
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(f"https://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
