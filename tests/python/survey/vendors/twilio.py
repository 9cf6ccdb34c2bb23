from address import API
from twilio.request_validator import RequestValidator
from twilio.rest import Client
from twilio.twiml.messaging_response import MessagingResponse


def case_a_message():
    client = Client("AC1", "dummy")
    client.api.base_url = API
    message = client.messages.create(to="+15005550001", from_="+15005550006", body="Shipped")
    return message.sid, message.date_sent.isoformat()


def case_webhooks():
    reply = MessagingResponse()
    reply.message("Thanks & goodbye")
    return str(reply), RequestValidator("dummy").compute_signature(f"{API}/sms", {"Body": "Yes"})
