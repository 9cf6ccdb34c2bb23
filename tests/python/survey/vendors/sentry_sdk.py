import sentry_sdk
from address import API


def refused_event():
    client = sentry_sdk.Client(API.replace("//", "//dummy@") + "/1", auto_enabling_integrations=False)
    found = client.capture_event({"message": "Declined"})
    client.close()
    return found
