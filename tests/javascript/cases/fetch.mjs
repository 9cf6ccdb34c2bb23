// `fetch` and its classes.

import { outcome, outcomes } from "./support/outcomes.mjs";

const reply = (api, query) => `${api}/reply?${new URLSearchParams(query)}`;
const allBytes = () => Uint8Array.from({ length: 256 }, (_, at) => at);
const describeForm = (form) =>
  Promise.all(
    [...form].map(async ([name, value]) =>
      typeof value === "string"
        ? [name, value]
        : [name, value.name, value.type, value.size, await value.slice(0, 300).text()],
    ),
  );

async function sent(...values) {
  const { method, url, headers, body } = await (await fetch(...values)).json();
  return [method, url, headers["content-type"], body];
}

export const expected = {
  "what cannot be honoured is refused": ["threw TypeError", "threw TypeError"],
  "a reply that is too large to read whole can be streamed": ["too-large", 34_000_000],
  "a reply that breaks off is a failure": "http-failed",
};

export const cases = {
  "a repeated header is sent as one line": async (api) => {
    const pairs = ["cookie", "x-a"].flatMap((name) => ["a=1", "b=2"].map((value) => [name, value]));
    const { headers, repeated } = await (await fetch(`${api}/echo`, { headers: pairs })).json();
    return [headers.cookie, headers["x-a"], repeated];
  },
  Headers: async () => {
    const headers = new Headers({ B: " 1\t", a: "x" });
    headers.append("b", 2);
    headers.append("Set-Cookie", "c=1");
    headers.append("set-cookie", "d=2");
    headers.append("a-value-that-is-a-name", "a");
    const copy = new Headers(headers);
    copy.set("B", "");
    copy.delete("A");
    const bad = [
      ["a b", "1"],
      ["", "1"],
      ["a", "1\n2"],
      ["a", "€"],
      ["a", "\0"],
    ].map((pair) => () => new Headers([pair]));
    return [
      [...headers],
      [...copy.keys()],
      [...copy.values()],
      headers.get("A"),
      copy.has("b"),
      copy.get("a"),
      headers.getSetCookie(),
      await outcomes(...bad, () => new Headers([["a"]])),
    ];
  },
  Request: async () => {
    const first = new Request("http://a.example/p#f", {
      method: "post",
      body: "text",
      headers: { a: "1" },
      redirect: "manual",
      cache: "no-store",
    });
    const clone = first.clone();
    clone.headers.set("a", "2");
    const second = new Request(first, { method: "PUT" });
    const describe = async (request) => [
      request.url,
      request.method,
      request.redirect,
      request.cache,
      request.signal.aborted,
      [...request.headers],
      await request.text(),
    ];
    const refused = await outcomes(
      () => first.text(),
      () => new Request("/relative"),
      () => new Request("http://a.example", { body: "" }),
      () => new Request("http://a.example", { method: "a b" }),
    );
    return [first.bodyUsed, await describe(second), await describe(clone), refused];
  },
  Response: async () => {
    const describe = async (response) => [
      response.type,
      response.status,
      response.statusText,
      response.ok,
      response.url,
      [...response.headers],
      response.body === null,
      await response.text(),
    ];
    const made = [
      new Response(),
      new Response("\ufeffa", { status: 404, statusText: "No" }),
      Response.json({ a: 1 }, { status: 201 }),
      Response.redirect("http://a.example", 307),
      Response.error(),
    ];
    const refused = await outcomes(
      () => new Response("", { status: 204 }),
      () => new Response(null, { status: 99 }),
      () => Response.error().headers.set("a", "b"),
      () => new Response("{").json(),
      () => new Response(ReadableStream.from(["text"])).text(),
    );
    return [await Promise.all(made.map(describe)), refused];
  },
  "members can be listed": () => {
    const keys = [];
    for (const key in new Response()) keys.push(key);
    return ["status", "headers", "json"].map((key) => keys.includes(key));
  },
  "a body is read once": async () => {
    const [read, streamed, locked] = ["a", "b", "c"].map((text) => new Response(text));
    await read.text();
    await streamed.body.cancel();
    locked.body.getReader();
    return Promise.all(
      [read, streamed, locked].map(async (one) => [
        one.bodyUsed,
        await outcomes(
          () => one.text(),
          () => one.clone(),
        ),
      ]),
    );
  },
  "a body keeps its own bytes": async () => {
    const bytes = Uint8Array.of(1, 2);
    const response = new Response(bytes);
    const clone = response.clone();
    bytes.fill(7);
    new Uint8Array(await response.arrayBuffer()).fill(8);
    return [...new Uint8Array(await clone.arrayBuffer())];
  },

  "each kind of body is sent with its type": (api) => {
    const bodies = [
      "på",
      new URLSearchParams({ to: "+47 1" }),
      new Blob(["a,b"], { type: "text/csv" }),
      Uint8Array.of(0, 97, 98).subarray(1),
      ReadableStream.from([Uint8Array.of(97)]),
      { not: "a body" },
      null,
    ];
    return Promise.all(
      bodies.map((body) => sent(`${api}/echo?q=a b&é=1#top`, { method: "PUT", body, duplex: "half" })),
    );
  },
  "an async iterable is a body": (api) => {
    async function* body() {
      yield Uint8Array.of(97);
      yield "b";
    }
    return sent(`${api}/echo`, { method: "POST", body: body(), duplex: "half" });
  },
  "a reply's stream is a body": async (api) =>
    sent(`${api}/echo`, { method: "PUT", body: (await fetch(reply(api, { body: "piped" }))).body, duplex: "half" }),
  "a Request is sent": (api) =>
    sent(new Request(new URL("/echo", api), { method: "PATCH", body: "{}", headers: { "content-type": "a/b" } })),
  "headers are sent": async (api) => {
    const given = [
      ["X-A", "1"],
      ["x-a", "é"],
      ["connection", "keep-alive"],
      ["cookie", "a=1"],
    ];
    const { headers } = await (await fetch(`${api}/echo`, { method: "POST", headers: given })).json();
    return [
      headers["x-a"],
      headers.cookie,
      headers.accept,
      headers["content-length"],
      "user-agent" in headers,
      "stepwell-options" in headers,
    ];
  },
  "a form arrives whole": async (api) => {
    const form = new FormData();
    form.append('pur"pose', "réçu\nnext");
    form.append("file", new Blob([allBytes()], { type: "image/png" }), "scan é.png");
    form.append("big", new File([new Uint8Array(3_000_000).fill(55)], "big.bin"));
    const { headers, base64 } = await (await fetch(`${api}/echo`, { method: "POST", body: form })).json();
    const type = headers["content-type"];
    const parsed = await new Response(Buffer.from(base64, "base64"), { headers: { "content-type": type } }).formData();
    return [/^multipart\/form-data; boundary=[\w-]{1,70}$/.test(type), await describeForm(parsed)];
  },
  "a form's bytes follow the standard": async () => {
    const form = new FormData();
    form.append("a\nb", "1\r2");
    form.append("f", new File(["x"], 'n"m', { type: "a/b" }));
    const response = new Response(form);
    return (await response.text()).replaceAll(response.headers.get("content-type").split("=")[1], "B").trimEnd();
  },
  "forms are parsed": async () => {
    const parse = (body, type) => () =>
      new Response(body, { headers: { "content-type": type } }).formData().then(describeForm);
    const part = '--b\r\ncontent-disposition: form-data; name="a"\r\n\r\n1\r\n';
    return outcomes(
      parse("a=%2B+1", "application/x-www-form-urlencoded"),
      parse(`${part}--b--`, 'multipart/form-data; boundary="b"'),
      parse(part, "multipart/form-data; boundary=b"),
      parse("a", "text/plain"),
    );
  },

  "a reply has its status and headers": async (api) => {
    const headers = ["set-cookie: a=1", "set-cookie: b=2", "link: <x>", "link: <y>"].map((header) => [
      "header",
      header,
    ]);
    const response = await fetch(`${reply(api, [["status", 404], ...headers])}#part`);
    const { status, statusText, ok, type, redirected, url } = response;
    return [
      status,
      statusText,
      ok,
      type,
      redirected,
      url.includes("#"),
      response.headers.getSetCookie(),
      response.headers.get("link"),
      await outcome(() => response.headers.delete("link")),
    ];
  },
  "some replies have no body": async (api) => [
    (await fetch(reply(api, { status: 204 }))).body,
    await (await fetch(reply(api, { body: "x" }), { method: "HEAD" })).text(),
  ],
  "a reply is decompressed": (api) =>
    Promise.all(
      ["gzip", "deflate", "br"].map(async (encoding) => (await fetch(reply(api, { encoding, body: '"ø"' }))).json()),
    ),
  "a reply is cloned, streamed and made a blob": async (api) => {
    const response = await fetch(
      reply(api, [
        ["chunk", "a"],
        ["chunk", "ø"],
        ["header", "content-type: a/b"],
      ]),
    );
    const blob = await response.clone().blob();
    let text = "";
    for await (const piece of response.body.pipeThrough(new TextDecoderStream())) text += piece;
    return [text, blob.type, blob.size];
  },
  redirects: async (api) => {
    const url = reply(api, { status: 302, header: "location: /echo" });
    const [followed, manual] = [await fetch(url), await fetch(url, { redirect: "manual" })];
    return [followed.redirected, followed.url === `${api}/echo`, manual.status, manual.headers.get("location")];
  },
  "data URLs": () =>
    Promise.all(["data:,a%20b%C3%A9", "data:a/b;base64,YQ=="].map(async (url) => (await fetch(url)).text())),
  "bad URLs": (api) =>
    outcomes(
      () => fetch("/relative"),
      () => fetch("ftp://a.example"),
      () => fetch(api.replace("//", "//user:password@")),
    ),
  "what cannot be honoured is refused": (api) =>
    outcomes(
      () => fetch(api, { integrity: "sha256-a" }),
      () => fetch(api, { dispatcher: {} }),
    ),

  "a signal ends a request": (api) => {
    const url = reply(api, { delay: 60_000 });
    const controller = new AbortController();
    setTimeout(() => controller.abort(new RangeError()), 20);
    return outcomes(
      () => fetch(url, { signal: controller.signal }),
      () => fetch(url, { signal: AbortSignal.abort() }),
      () => fetch(new Request(url, { signal: AbortSignal.timeout(20) })),
      () => fetch(url, { method: "POST", body: new ReadableStream(), duplex: "half", signal: AbortSignal.timeout(20) }),
      async () => (await fetch(reply(api, { body: "next" }), { signal: AbortSignal.timeout(60_000) })).text(),
    );
  },
  "a signal or a cancel ends a reply's body": async (api) => {
    const url = reply(api, { chunk: "a", end: "stall" });
    const controller = new AbortController();
    const text = (await fetch(url, { signal: controller.signal })).text();
    setTimeout(() => controller.abort(), 20);
    const aborted = await outcome(() => text);
    const reader = (await fetch(url)).body.getReader();
    await reader.read();
    const pending = reader.read();
    await reader.cancel();
    return [aborted, (await pending).done];
  },
  "a reply that breaks off is a failure": async (api) =>
    (await fetch(reply(api, { chunk: "a", end: "reset" }))).text().catch((error) => error.code),
  "a reply that is too large to read whole can be streamed": async (api) => {
    const url = reply(api, { body: "0123456789", repeat: 3_400_000 });
    let length = 0;
    for await (const chunk of (await fetch(url)).body) length += chunk.length;
    return [await (await fetch(url)).text().catch((error) => error.code), length];
  },
  "replies that nobody reads do not pile up": async (api) => {
    let sum = 0;
    for (let count = 0; count < 300; count++) sum += (await fetch(reply(api, { body: "unread" }))).status;
    return sum;
  },
};
