import asyncio
import ssl

import certifi
import httpx
from harness import KEY, SECRET, api, case, equal, failure_of, flow, forbidden, raises, refusing

from stepwell import Failure

shared = httpx.Client(headers={"authorization": KEY})


@case
def a_top_level_client_sends_what_it_is_given():
    seen = shared.post(api("/echo"), params={"a": "é"}, json=[1]).json()
    equal([seen["url"], seen["text"], seen["headers"]["authorization"]], ["/echo?a=%C3%A9", "[1]", SECRET])
    equal(httpx.put(api("/echo"), content=iter([b"a", b"b"])).json()["text"], "ab")
    assert "content" in httpx.post(api("/echo"), files={"file": ("a.txt", b"content")}).json()["text"]


@case
async def redirects_cookies_and_gzip_work():
    async with httpx.AsyncClient(base_url=api(), follow_redirects=True) as client:
        moved = await client.get("/reply", params={"status": 302, "header": ["location: /echo", "set-cookie: a=b"]})
        equal([moved.url.path, moved.json()["headers"]["cookie"], len(moved.history)], ["/echo", "a=b", 1])
        equal((await client.get("/reply?gzip&body=abc")).text, "abc")


@case
def a_blocking_reply_streams():
    with shared.stream("GET", api("/meet?key=httpx&of=2&first=early")) as reply:
        lines = reply.iter_lines()
        equal(next(lines), "early")
        shared.get(api("/meet?key=httpx&of=2"))
        equal(list(lines), ["met"])


@case
async def network_errors_have_their_own_types():
    for url, kind, timeout in [
        (api("/silent"), httpx.ReadTimeout, 0.05),
        (api("/reply?end=stall&body=a"), httpx.ReadTimeout, 0.05),
        (api("/reply?end=reset&body=a"), httpx.ReadError, None),
        (refusing(), httpx.ConnectError, None),
    ]:
        timeout = httpx.Timeout(None, read=timeout)
        with raises(kind) as caught:
            await httpx.AsyncClient(timeout=timeout).get(url)
        equal([caught.error.code, caught.error.request.url], ["http-failed", url])
        with raises(kind):
            httpx.get(url, timeout=timeout)


@case
async def closing_a_reply_ends_the_task_that_reads_it():
    async with httpx.AsyncClient(timeout=None).stream("GET", api("/reply?end=stall&body=a")) as reply:
        chunks = reply.aiter_raw()
        await anext(chunks)
        reader = asyncio.ensure_future(anext(chunks))
        await asyncio.sleep(0)
    with raises(httpx.ReadError):
        await reader


@case
def a_refusal_is_no_network_error():
    with raises(Failure, "http-denied", "--allow-http") as caught:
        httpx.get(forbidden())
    assert not isinstance(caught.error, httpx.HTTPError)


@case
def options_that_the_host_cannot_honour_are_refused_by_name():
    secure = refusing().replace("http:", "https:")
    with_certificate, newest = ssl.create_default_context(), ssl.create_default_context()
    with_certificate.load_cert_chain("client.pem")
    newest.minimum_version = ssl.TLSVersion.TLSv1_3
    for words, options in [
        ("verify=False", {"verify": False}),
        ("verify=False", {"verify": ssl._create_unverified_context()}),
        ("own.pem", {"verify": "own.pem"}),
        ("own.pem", {"verify": ssl.create_default_context(cafile="own.pem")}),
        ("client certificate", {"cert": "client.pem"}),
        ("client certificate", {"verify": with_certificate}),
        ("TLS 1.2", {"verify": newest}),
        ("proxy", {"proxy": api()}),
        ("uds", {"transport": httpx.HTTPTransport(uds="own.sock")}),
        ("Host: other", {"headers": {"host": "other"}}),
    ]:
        with raises(Failure, "invalid-option", words):
            httpx.Client(**options).get(secure)
    equal(httpx.get(api(), verify=False).status_code, 200)


@flow
async def httpx_over_tls(ctx, url):
    def get():
        return [
            httpx.post(url, verify=verify).status_code
            for verify in (True, ssl.create_default_context(cafile=certifi.where()))
        ]

    return await ctx.step("get", get, attempts=1)


@flow
async def httpx_status(ctx, status):
    return await failure_of(ctx, lambda: httpx.get(api(f"/reply?status={status}")).raise_for_status())


try:
    shared.get("http://127.0.0.1")
except Failure as failure:
    at_top_level = str(failure)


@case
def top_level_code_cannot_make_a_request():
    assert "http-denied: top-level code" in at_top_level
