import hmac
import time

import stripe
from address import API

client = stripe.StripeClient("sk_test_dummy", base_addresses={"api": API})


def case_a_request():
    customer = client.v1.customers.create({"email": "ada@example.com"}, {"idempotency_key": "one"})
    return type(customer).__name__, customer.id


def case_pages():
    return [invoice.id for invoice in client.v1.invoices.list().auto_paging_iter()]


def case_a_declined_card():
    try:
        client.v1.payment_intents.create({"amount": 100, "currency": "eur"}, {"idempotency_key": "two"})
    except stripe.CardError as error:
        return error.code, error.http_status


def case_a_webhook():
    payload, now = '{"id": "evt_1", "object": "event", "type": "invoice.paid"}', int(time.time())
    signature = hmac.new(b"whsec_dummy", f"{now}.{payload}".encode(), "sha256").hexdigest()
    return stripe.Webhook.construct_event(payload, f"t={now},v1={signature}", "whsec_dummy").type
