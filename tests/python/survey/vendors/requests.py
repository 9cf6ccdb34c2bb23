import requests
from address import API


def case_json_and_forms():
    posted = requests.post(f"{API}/v1/customers", json={"name": "Zoë"}, params={"a": "b c"}, auth=("user", "dummy"))
    return posted.json(), requests.put(f"{API}/form", data={"a": [1, 2]}, timeout=30).text


def case_a_session_follows_a_redirect_with_its_cookie():
    with requests.Session() as session:
        reply = session.get(f"{API}/login")
        return reply.url, [earlier.status_code for earlier in reply.history], dict(session.cookies)
