import assert from "node:assert/strict";
import { test } from "node:test";
import { Failure, withHost } from "@stepwell/testing";

const SHOP = "https://shop.test";
const PROBE = { project: "../probe.wasm", manifest: "../probe.toml" };
const withProbe = (body, options) => withHost(body, { ...PROBE, crashes: true, ...options });
const post = (name, value, more) => ({ op: "step", name, url: `${SHOP}/${name}`, value, ...more });
const wait = (type, more) => ({ op: "wait", type, ...more });

test("the project is the one around the test's file", () =>
  withHost(async (host) => {
    host.stubStep("greet", ({ run, number }) => `${run} ${number}`);
    assert.equal(await (await host.start()).output(), "test 1");
    assert.equal(await (await host.start()).output(), "test-2 1");
  }));

test("time passes only when the test says so", () =>
  withProbe(async (host) => {
    const run = await host.start([
      wait("late", { timeout_ms: 86_400_000, prompt: "Now?" }),
      wait("go"),
      { op: "entropy" },
    ]);
    await host.skip("23h");
    const [{ type, prompt, deadline }] = await run.waits();
    assert.deepEqual([type, prompt, deadline], ["late", "Now?", "2030-01-02T00:00:00.000Z"]);
    await host.skip(3_600_000);
    assert.equal(await run.status(), "waiting");
    await run.send("go", { id: 2n ** 63n, text: '"9007199254740993\n' });
    const [late, go, { now }] = await run.output();
    assert.deepEqual([late, go], [null, { payload: { id: 2n ** 63n, text: '"9007199254740993\n' } }]);
    assert.equal(new Date(now).toISOString().slice(0, 19), "2030-01-02T00:00:00");
    await assert.rejects(run.send("go"), { name: "Failure", code: "run-ended" });
  }));

test("a stub is called once for each attempt, whatever crashes", () =>
  withProbe(async (host) => {
    const seen = [];
    host.stubStep("charge", async ({ number, key }) => {
      seen.push(key);
      if (number < 3) throw new Failure("busy", "try again", { retryAfter: "1h" });
      return "charged";
    });
    host.stubTask("save", (input, { attempt }) => {
      seen.push(input);
      throw new Failure("full", `attempt ${attempt}`);
    });
    const run = await host.start([post("charge"), { op: "call", task: "save", input: 7 }]);
    await host.skip("119m");
    assert.equal(seen.length, 2);
    assert.deepEqual(await run.output(), ["charged", { error: "full", message: "attempt 1" }]);
    assert.deepEqual(seen, [seen[0], seen[0], seen[0], 7]);
    assert.deepEqual(host.requests, []);
  }));

test("requests are answered by the latest stub that matches, and kept", () =>
  withProbe(async (host) => {
    const replies = [Response.error(), new Response("", { status: 503 }), new Response("paid")];
    const same = Response.json("any");
    host.stubHttp(`${SHOP}/*`, () => same);
    host.stubHttp(`post ${SHOP}/pay`, () => replies.shift());
    host.stubHttp(`GET ${SHOP}/pay`, () => assert.fail());
    const headers = { authorization: "{{secret:shop}}" };
    const run = await host.start([post("pay", { cents: 5 }, { headers }), post("a", 1), post("b", 2)]);
    assert.deepEqual(await run.output(), ["paid", '"any"', '"any"']);
    assert.deepEqual(
      host.requests.map(({ json }) => json),
      [{ cents: 5 }, { cents: 5 }, { cents: 5 }, 1, 2],
    );
    const [first, second] = host.requests;
    assert.deepEqual([first.method, first.url, first.headers.authorization], ["POST", `${SHOP}/pay`, "test-shop"]);
    assert.equal(first.headers["idempotency-key"], second.headers["idempotency-key"]);
  }));

test("a request that holds the time is not made twice after a crash, and endless polling is named", async () => {
  const quirks = { project: "../quirks.wasm", manifest: "../probe.toml", config: { url: SHOP }, crashes: true };
  const poll = (replies) => async (host) => {
    const left = [...replies];
    host.stubHttp(`${SHOP}/*`, () => new Response(left.shift()), { after: replies.length * 1000 });
    await (await host.start("polls-with-the-time")).output();
    assert.equal(new Set(host.requests.map(({ url }) => url)).size, 2);
  };
  await withHost(poll(["wait", "done"]), quirks);
  await assert.rejects(withHost(poll([]), quirks), /has made 10000 requests/);
});

test("a stub's delay decides a race", () =>
  withProbe(async (host) => {
    host.stubStep("air", () => 1, { after: "3s" });
    host.stubHttp(`${SHOP}/sea`, () => new Response("2"), { after: "4s" });
    host.stubTask("rail", () => 3, { after: 2000 });
    const run = await host.start([{ op: "race", ops: [post("air"), post("sea"), { op: "call", task: "rail" }] }]);
    assert.deepEqual(await run.output(), [{ index: 2, result: 3 }]);
  }));

test("asks get replies and refusals", () =>
  withProbe(async (host) => {
    const run = await host.start([{ op: "on_ask", type: "q" }, { op: "state", key: "k", value: 1 }, wait("end")]);
    assert.equal((await run.ask("q", 5)).payload, 5);
    await assert.rejects(run.ask("q", { refuse: "no" }), { code: "no" });
    const slow = [{ ops: [wait("go")] }, { idempotencyKey: "slow", timeout: "1m" }];
    await assert.rejects(run.ask("q", ...slow), { code: "timeout", message: /an event of type "go"/ });
    await run.send("go", 1);
    assert.deepEqual((await run.ask("q", ...slow)).results, [{ payload: 1 }]);
    assert.deepEqual(await run.state(), { k: 1 });
  }));

test("a webhook handler replies, and starts a run", () =>
  withProbe(async (host) => {
    const start = { handler: "probe", input: [wait("hi")] };
    const ops = JSON.stringify([{ op: "send", run: "ada", type: "hi", payload: 1, start }]);
    const response = await host.webhook({ query: { ops }, body: new URLSearchParams({ a: "é" }) });
    const { request } = await response.json();
    assert.deepEqual([response.status, request.method, request.body], [200, "POST", "a=%C3%A9"]);
    assert.match(request.headers["content-type"], /x-www-form-urlencoded/);
    assert.deepEqual(await host.run("ada").output(), [{ payload: 1 }]);
    const status = async (ops) => (await host.webhook({ method: "GET", query: { ops: JSON.stringify(ops) } })).status;
    assert.equal(await status([{ op: "reply", value: { status: 204 } }]), 204);
    assert.equal(await status([{ op: "publish", topic: "t" }, { op: "fail" }]), 500);
  }));

test("chunks, messages and usage can be read, and a budget raised", () =>
  withProbe(async (host) => {
    const talk = { op: "step", emit: ["a", "b"], usage: { tokens: 3 }, value: 1 };
    const ops = [{ op: "step", emit: ["x"], fail: 1 }, talk, { op: "publish", topic: "t", payload: 1 }];
    const run = await host.start(ops, { budget: { tokens: 2 } });
    await host.skip("1m");
    assert.equal(await run.status(), "paused");
    await run.resume({ budget: { tokens: 100 } });
    await run.output();
    assert.deepEqual(await run.chunks(), ["x", "a", "b"]);
    assert.deepEqual(await run.usage(), { tokens: 3 });
    assert.deepEqual(await run.messages(), [{ topic: "t", payload: 1 }]);
  }));

test("a run that fails or is cancelled has no output", () =>
  withProbe(async (host) => {
    await assert.rejects((await host.start([{ op: "fail" }])).output(), Failure);
    const run = await host.start([wait("go")], { id: "mine" });
    await run.cancel({ force: true });
    await assert.rejects(run.output(), { code: "cancelled", message: /"mine"/ });
  }));

test("blobs go in and come out", () =>
  withProbe(async (host) => {
    const blob = await host.putBlob(Uint8Array.of(0, 255), { type: "image/png" });
    host.stubHttp(`${SHOP}/up`, () => new Response());
    const run = await host.start([
      { op: "send-blob", blob, url: `${SHOP}/up` },
      { op: "put-blob", text: "é" },
    ]);
    assert.equal(await (await host.getBlob((await run.output())[1])).text(), "é");
    assert.deepEqual([...host.requests[0].bytes], [0, 255]);
  }));

test("settings, other handlers and throttles apply", async () => {
  const output = (wanted, input) => async (host) => assert.deepEqual(await (await host.start(input)).output(), wanted);
  await withProbe(output(["staging"]), { env: "staging" });
  await withProbe(output([]), { env: "staging", config: { ops: "[]" } });
  const child = { op: "child", handler: "my café", input: { name: "Ada" } };
  await withProbe(output(["Hello, Ada!"], [child]), { handlers: [new URL("..", import.meta.url)] });
  const paced = async (host) => {
    const run = await host.start([{ op: "repeat", times: 2, ops: [{ op: "step", throttle: "slow" }] }]);
    await host.skip("59m");
    assert.equal((await run.waits())[0].kind, "throttle");
  };
  await withProbe(paced, { throttles: { slow: { rate: "1/h" } }, crashes: false });
});

test("an export is replayed on today's code", async () => {
  const replay = (host) => host.replay("../past.tar.gz");
  await withProbe(async (host) => assert.deepEqual(await replay(host), { output: ["old"], error: null }));
  await assert.rejects(withHost(replay), /does not fit .*\(diverged\)/s);
});

test("tests that overlap have hosts of their own", async () => {
  let arrived = 0;
  let release;
  const together = new Promise((resolve) => (release = resolve));
  const play = (value) => async (host) => {
    host.stubStep("meet", async () => {
      if (++arrived === 3) release();
      await together;
      return value;
    });
    assert.deepEqual(await (await host.start([post("meet")])).output(), [value]);
  };
  await Promise.all([1, 2, 3].map((value) => withHost(play(value), PROBE)));
});

test("mistakes in a test are named", async () => {
  const fails = (body, pattern, options) => assert.rejects(withProbe(body, options), pattern);
  const withStub = (stub, options) => (host) => {
    host.stubHttp(`${SHOP}/a`, () => stub(host), options);
    return host.start([post("a")]);
  };
  await fails(() => {}, /no option `crash`/, { crash: true });
  await fails(() => {}, /`config.n` is no string/, { config: { n: 3 } });
  await fails(() => {}, /no environment "live"/, { env: "live" });
  await fails((host) => host.skip("soon"), /"soon" is no time/);
  await fails((host) => host.start(new Map()), /cannot be JSON/);
  await fails((host) => host.start([], { handler: "other" }), { code: "handler-not-found" });
  await fails((host) => host.run("nobody").messages(), { code: "run-not-found" });
  await fails(
    withStub(() => "text"),
    /no Response/,
  );
  await fails(
    withStub(() => new Response(), { after: "later" }),
    /"later" is no time/,
  );
  await fails(
    withStub((host) => host.skip(1)),
    /a stub cannot call the host/,
  );
  await fails((host) => host.start([{ op: "repeat", times: 2500, ops: [{ op: "step" }] }]), /writes 5002 entries/);
  await fails((host) => host.start([{ op: "repeat", times: 99_999, ops: [{ op: "step" }] }]), /100000 entries/);
  let kept;
  await withProbe((host) => (kept = host));
  await assert.rejects(kept.skip(1), /the test has ended/);
});
