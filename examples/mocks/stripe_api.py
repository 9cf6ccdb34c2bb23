"""A mock of Stripe's subscriptions, for the billing example: python3 stripe_api.py [PORT [WEBHOOK_URL]].

It lists, creates, changes and cancels subscriptions, and lists the events that those make. Given a URL, it also posts
each event there once, signed with `whsec_mock`. A change of price is declined for `pm_card_chargeCustomerFail`.
"""

import copy
import hmac
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from urllib.request import Request, urlopen

Json = dict[str, Any]
Reply = tuple[int, Json]

subscriptions: dict[str, Json] = {}
events: list[Json] = []
replies_by_key: dict[str, Reply] = {}
lock = threading.Lock()


def route(method: str, path: str, given: dict[str, str]) -> Reply:
    match method, path.split("/")[1:]:
        case "GET", ["v1", "events"]:
            return newest_first(events, given)
        case "GET", ["v1", "subscriptions"]:
            return newest_first([one for one in subscriptions.values() if one["customer"] == given["customer"]], given)
        case "POST", ["v1", "subscriptions"]:
            return create(given)
        case "POST", ["v1", "subscriptions", name] if name in subscriptions:
            return update(subscriptions[name], given)
        case "DELETE", ["v1", "subscriptions", name] if name in subscriptions:
            subscriptions[name]["status"] = "canceled"
            return announce("deleted", subscriptions[name])
    return error(404, "invalid_request_error", "resource_missing", f"this mock has no {method} {path}")


def newest_first(items: list[Json], given: dict[str, str]) -> Reply:
    limit = int(given.get("limit", 10))
    return 200, {"object": "list", "data": items[::-1][:limit], "has_more": len(items) > limit}


def create(given: dict[str, str]) -> Reply:
    number = len(subscriptions) + 1
    subscription = subscriptions[f"sub_{number}"] = {
        "id": f"sub_{number}",
        "object": "subscription",
        "customer": given["customer"],
        "status": "active",
        "description": given.get("description"),
        "default_payment_method": given.get("default_payment_method"),
        "items": {"object": "list", "data": [{"id": f"si_{number}", "price": {"id": given["items[0][price]"]}}]},
    }
    return announce("created", subscription)


def update(subscription: Json, given: dict[str, str]) -> Reply:
    item = subscription["items"]["data"][0]
    if given.get("items[0][id]") != item["id"]:
        return error(400, "invalid_request_error", "parameter_missing", "this mock only changes an item's price")
    if subscription["default_payment_method"] == "pm_card_chargeCustomerFail":
        return error(402, "card_error", "card_declined", "Your card was declined.")
    item["price"] = {"id": given["items[0][price]"]}
    return announce("updated", subscription)


def announce(what: str, subscription: Json) -> Reply:
    snapshot = copy.deepcopy(subscription)
    event = {"id": f"evt_{len(events) + 1}", "object": "event", "created": int(time.time())}
    events.append(event | {"type": f"customer.subscription.{what}", "data": {"object": snapshot}})
    if sys.argv[2:]:
        threading.Thread(target=deliver, args=[sys.argv[2], json.dumps(events[-1])]).start()
    return 200, snapshot


def deliver(url: str, body: str) -> None:
    now = int(time.time())
    signature = hmac.new(b"whsec_mock", f"{now}.{body}".encode(), "sha256").hexdigest()
    headers = {"content-type": "application/json", "stripe-signature": f"t={now},v1={signature}"}
    try:
        urlopen(Request(url, body.encode(), headers)).close()
    except OSError as failure:
        print(f"The webhook failed: {failure}", file=sys.stderr)


def error(status: int, kind: str, code: str, message: str) -> Reply:
    return status, {"error": {"type": kind, "code": code, "message": message}}


class Stripe(BaseHTTPRequestHandler):
    def serve(self) -> None:
        url = urlsplit(self.path)
        given = dict(parse_qsl(url.query or self.rfile.read(int(self.headers["content-length"] or 0)).decode()))
        key = self.headers["idempotency-key"]
        with lock:
            print(self.command, url.path, json.dumps(given), flush=True)
            if self.headers["authorization"] != "Bearer open-sesame":
                status, reply = error(401, "invalid_request_error", "api_key_invalid", "the key is open-sesame")
            else:
                status, reply = replies_by_key.get(key) or route(self.command, url.path, given)
                if key:
                    replies_by_key[key] = status, reply
            body = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = serve


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 7234), Stripe)
print(f"Stripe is at http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
