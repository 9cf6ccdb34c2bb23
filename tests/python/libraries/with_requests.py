import http.client
import json
import ssl
import urllib.error
import urllib.request

import requests
import urllib3
from harness import KEY, SECRET, Counter, api, case, equal, failure_of, flow, forbidden, raises, refusing

from stepwell import Failure

session = requests.Session()


@case
def requests_sends_what_it_is_given():
    seen = session.post(api("/echo"), params={"a": "é"}, json=[1], headers={"authorization": KEY}).json()
    equal([seen["url"], seen["text"], seen["headers"]["authorization"]], ["/echo?a=%C3%A9", "[1]", SECRET])
    equal(session.put(api("/echo"), data=iter([b"a", b"\r\n" * 50_000])).json()["text"], "a" + "\r\n" * 50_000)
    assert "content" in requests.post(api("/echo"), files={"file": ("a.txt", b"content")}).json()["text"]


@case
def redirects_cookies_gzip_and_empty_replies_work():
    moved = requests.get(api("/reply"), params={"status": 302, "header": ["location: /echo", "set-cookie: a=b"]})
    equal([moved.url, moved.json()["headers"]["cookie"], moved.history[0].reason], [api("/echo"), "a=b", "Found"])
    equal(session.get(api("/reply?gzip&body=abc")).text, "abc")
    equal([session.head(api("/echo")).text, session.get(api("/reply?status=204")).text], ["", ""])


@case
def a_reply_streams():
    with session.get(api("/meet?key=requests&of=2&first=early"), stream=True) as reply:
        lines = reply.iter_lines()
        equal(next(lines), b"early")
        session.get(api("/meet?key=requests&of=2"))
        equal(list(lines), [b"met"])


@case
def network_errors_have_their_own_types():
    with raises(requests.ReadTimeout):
        requests.get(api("/silent"), timeout=(60, 0.05))
    with raises(requests.ConnectionError, "Max retries exceeded"):
        requests.get(refusing())
    with raises(requests.RequestException):
        requests.get(api("/reply?end=reset&body=a"))
    with raises(urllib.error.URLError, "refused"):
        urllib.request.urlopen(refusing())
    with raises(TimeoutError):
        urllib.request.urlopen(api("/reply?end=stall&body=a"), timeout=0.2).read()


@case
async def urllib3_retries_as_it_is_told():
    counter = Counter()
    pool = urllib3.PoolManager(retries=urllib3.Retry(2, status_forcelist=[503]), headers=counter.headers)
    with raises(urllib3.exceptions.MaxRetryError):
        pool.request("GET", api("/reply?status=503"))
    equal(await counter.count(), 3)


@case
def the_standard_library_s_clients_work():
    equal(json.load(urllib.request.urlopen(api("/echo"), b"a=b"))["text"], "a=b")
    with raises(urllib.error.HTTPError, "404"):
        urllib.request.urlopen(api("/reply?status=404"))
    connection = http.client.HTTPConnection(api().removeprefix("http://"))
    for text in ("first", "second"):
        connection.request("GET", f"/reply?body={text}")
        equal(connection.getresponse().read().decode(), text)


@case
def refusals_name_their_cause():
    secure = refusing().replace("http:", "https:")
    for words, call in [
        ("http-denied", lambda: requests.get(forbidden())),
        ("http-denied", lambda: urllib.request.urlopen(forbidden())),
        ("verify=False", lambda: requests.get(secure, verify=False)),
        ("own.pem", lambda: requests.get(secure, verify="own.pem")),
        ("client certificate", lambda: requests.get(secure, cert="client.pem")),
        ("proxy", lambda: requests.get(secure, proxies={"https": api()})),
        ("proxy", lambda: requests.get(refusing(), proxies={"http": api()})),
        ("verify=False", lambda: urllib3.PoolManager(cert_reqs="CERT_NONE").request("GET", secure)),
        ("assert_fingerprint", lambda: urllib3.PoolManager(assert_fingerprint="00").request("GET", secure)),
        ("verify=False", lambda: urllib.request.urlopen(secure, context=ssl._create_unverified_context())),
    ]:
        with raises(Failure, words):
            call()


@flow
async def requests_over_tls(ctx, url):
    return await ctx.step("get", lambda: [requests.post(url).status_code, urllib.request.urlopen(url, b"").status])


@flow
async def requests_status(ctx, status):
    url = api(f"/reply?status={status}")
    calls = [lambda: requests.get(url).raise_for_status(), lambda: urllib.request.urlopen(url)]
    return [await failure_of(ctx, call) for call in calls]
