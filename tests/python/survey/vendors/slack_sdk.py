from address import API
from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError
from slack_sdk.models.blocks import SectionBlock
from slack_sdk.oauth import AuthorizeUrlGenerator
from slack_sdk.signature import SignatureVerifier

client = WebClient("xoxb-dummy", base_url=f"{API}/slack/")


def case_a_message():
    return client.chat_postMessage(channel="C1", text="Paid", blocks=[SectionBlock(text="*Paid*")])["ts"]


def case_an_error():
    try:
        client.conversations_join(channel="C2")
    except SlackApiError as error:
        return error.response["error"]


def case_webhooks():
    signature = SignatureVerifier("dummy").generate_signature(timestamp="1", body="a=b")
    return signature, WebhookClient(f"{API}/slack/hook").send(text="Paid").body


def case_oauth():
    return AuthorizeUrlGenerator(client_id="1", scopes=["chat:write"], authorization_url=API).generate("state")
