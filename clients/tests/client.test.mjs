// The client that is installed in $INSTALLED, against a real host. scripts/check-clients runs this.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { after, test } from "node:test";
import { Host } from "../../tests/support/host.mjs";
import { Client, proxy } from "./support.mjs";

const host = await new Host().serve("--token", "sesame");
after(() => host.close());
host.deploy("probe", "probe-rust", "--namespace", "café");
const settings = { url: host.url, token: "sesame", namespace: "café" };
const client = new Client(settings);
const GO = { op: "wait", type: "go" };

test("a run is started, answered and awaited, with its id and its numbers as they were", async () => {
  const [id, payload] = ["a/b?c=%é#", { large: 9007199254740993n, text: "a\u2028b\0" }];
  assert.deepEqual((await client.start("probe", [GO], { id, labels: { a: "b" } })).labels, { a: "b" });
  await assert.rejects(client.wait(id, { signal: AbortSignal.timeout(1) }), { name: "TimeoutError" });
  const send = async () => (await client.send(id, "go", payload, { idempotency_key: "k" })).accepted;
  assert.deepEqual([await send(), await send()], [true, false]);
  assert.deepEqual((await client.wait(id)).output, [{ payload }]);
  await client.send("made", "go", 1, { start: { handler: "probe", input: [GO, { op: "trap" }] } });
  assert.equal((await client.wait("made")).status, "blocked");
});

test("a refusal has the API's code, and what cannot be sent is refused here", async () => {
  await assert.rejects(client.get("nobody"), { name: "StepwellError", code: "run-not-found", status: 404 });
  await assert.rejects(new Client({ url: host.url }).get("a"), { code: "unauthorized" });
  await assert.rejects(client.start("probe", [], { lables: {} }), { code: "invalid-request" });
  await assert.rejects(client.send("a", "go", { price: Number.NaN }), /NaN at "price"/);
  for (const held of [new Blob(["a"]), new ArrayBuffer(1), new ReadableStream(), new Response(), Promise.resolve()]) {
    await assert.rejects(client.start("probe", { held }), /at "held" cannot be JSON/);
  }
  await assert.rejects(client.get(".."), TypeError);
});

test("a wait that the host ends at once is not followed by the next at once", async (t) => {
  const waiting = JSON.stringify({ status: "waiting" });
  const replies = t.mock.method(globalThis, "fetch", async () => {
    await new Promise(setImmediate);
    return new Response(waiting);
  });
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const ended = client.wait("any");
  for (let turn = 0; turn < 100; turn++) await new Promise(setImmediate);
  assert.equal(replies.mock.callCount(), 1);
  replies.mock.mockImplementation(async () => new Response(JSON.stringify({ status: "blocked" })));
  t.mock.timers.tick(100);
  assert.equal((await ended).status, "blocked");
});

test("runs are listed across pages, and counted, by filters", async () => {
  const [since, labels] = [new Date(), { shop: "a&b=c +é", plan: "pro" }];
  const ids = Array.from({ length: 101 }, (_, number) => `found %${number}`);
  for (const id of ids) await client.start("probe", [], { id, labels });
  await client.start("probe", [{ op: "fail" }], { id: "found %failed", labels: { plan: "pro" } });
  const { error } = await client.wait("found %failed");
  const found = [];
  for await (const run of client.runs({ labels, since, until: undefined, retried: false })) found.unshift(run.id);
  assert.deepEqual(found, ids);
  const { total, errors } = await client.countRuns({ id_prefix: "found %", since: "1h" });
  assert.deepEqual([total, errors], [102, [{ status: "failed", code: error.code, count: 1 }]]);
  await assert.rejects(client.countRuns({ sinse: "1h" }), { code: "invalid-request" });
  await assert.rejects(client.countRuns({ labels: { "a=b": "c" } }), TypeError);
});

test("a run is paused, resumed and cancelled", async () => {
  const { id } = await client.start("probe", [GO]);
  assert.deepEqual([await client.pause(id, { reason: "why" }), await client.pause(id)], [true, false]);
  for await (const entry of client.watch(id)) if (entry.kind === "run.paused") break;
  await client.resume(id, { budget: { tokens: 5 } });
  assert.equal(await client.cancel(id, { force: true }), true);
  const { status, budget } = await client.get(id);
  assert.deepEqual([status, budget], ["cancelled", { tokens: 5 }]);
});

test("a call whose `expect` does not hold changes nothing", async () => {
  const { id, created_at } = await client.start("probe", [GO, { op: "step", fail: 1, attempts: 1, on_failure: [] }]);
  const [stale, changed] = [{ expect: { created_at: "2020-01-01T00:00:00Z" } }, { code: "changed", status: 409 }];
  await assert.rejects(client.send(id, "go", 1, stale), changed);
  for (const verb of ["pause", "cancel"])
    await assert.rejects(client[verb](id, { expect: { status: "blocked" } }), changed);
  assert.equal(await client.pause(id, { expect: { created_at } }), true);
  for await (const entry of client.watch(id)) if (entry.kind === "run.paused") break;
  await assert.rejects(client.resume(id, stale), changed);
  await client.resume(id, { expect: { status: "paused" } });
  await client.send(id, "go", 1, { expect: { created_at } });
  assert.equal((await client.wait(id)).status, "failed");
  await assert.rejects(client.retry(id, { allow_repeat: true, ...stale }), changed);
  assert.equal((await client.retry(id, { allow_repeat: true, expect: { status: "failed" } })).retry_of, id);
});

test("a pause or a cancel that expects a status is not repeated after a lost reply", async (t) => {
  const { url, matching } = await proxy(t, host, (_, pass) => pass().then(() => null));
  const lossy = new Client({ ...settings, url });
  for (const verb of ["pause", "cancel"]) {
    const { id, status } = await client.start("probe", [GO]);
    await assert.rejects(lossy[verb](id, { expect: { status } }), { code: "unreachable" });
    assert.equal(matching(new RegExp(`/${verb}$`)).length, 1);
  }
});

test("a failed run is retried once, and a delayed one waits", async () => {
  const { id } = await client.start("probe", [{ op: "step", fail: 1, attempts: 1, on_failure: [] }], { priority: 3 });
  assert.equal((await client.wait(id)).status, "failed");
  await assert.rejects(client.retry(id), { code: "at-most-once" });
  const retry = await client.retry(id, { allow_repeat: true });
  assert.deepEqual([retry.retry_of, retry.priority, (await client.retry(id)).id], [id, 3, retry.id]);
  assert.equal((await client.wait(retry.id)).status, "completed");

  const later = await client.start("probe", [], { start_at: new Date("2999-01-01T09:00:00+09:00") });
  assert.deepEqual([later.status, later.start_at], ["pending", "2999-01-01T00:00:00.000Z"]);
  await assert.rejects(client.start("probe", [], { start_at: new Date("soon") }), RangeError);
});

test("a call whose reply is lost, or is a proxy's 502, is repeated and takes effect once", async (t) => {
  let calls = 0;
  const server = createServer(async (request, response) => {
    const { method, headers, url } = request;
    const reply = await fetch(host.url + url, { method, headers, body: await buffer(request) });
    const text = await reply.text();
    if (++calls % 3 === 1) response.destroy();
    else response.writeHead(calls % 3 === 2 ? 502 : reply.status).end(text);
  });
  t.after(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const lossy = new Client({ ...settings, url: `http://127.0.0.1:${server.address().port}` });
  const { id } = await lossy.start("probe", [GO, { op: "take", type: "more" }], { labels: { lossy: "yes" } });
  assert.equal((await lossy.send(id, "more", 1)).accepted, true);
  await client.send(id, "go", 0);
  assert.deepEqual([calls, (await client.wait(id)).output[1]], [6, [1]]);
  assert.equal(
    JSON.parse(host.command("runs", "--label", "lossy=yes", "--namespace", "café", "--json")).items.length,
    1,
  );
});

test("a stream and a wait outlast their host, with each entry once", async () => {
  const { id } = await client.start("probe", [GO, { op: "step", emit: ["a\u2028b"], work_ms: 50 }]);
  const [seen, ended] = [[], client.wait(id)];
  let restarted;
  for await (const update of client.watch(id)) {
    seen.push(update.seq ?? update.chunk);
    if (update.kind === "wait.started") {
      await host.kill();
      await assert.rejects(new Client({ ...settings, retry_ms: 0 }).get(id), { code: "unreachable" });
      restarted = host.serve("--token", "sesame").then(() => client.send(id, "other"));
    }
    if (update.type === "other") await client.send(id, "go");
  }
  await restarted;
  assert.deepEqual([seen, (await ended).last_seq], [[1, 2, 3, 4, 5, 6, "a\u2028b", 7, 8], 8]);
  for await (const update of client.watch(id, { after: 8 })) assert.fail(update.kind);
});
