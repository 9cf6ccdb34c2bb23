// Asks, state and links, with the client that is installed in $INSTALLED. scripts/check-clients runs this.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Host } from "../../tests/support/host.mjs";
import { Client, gate, proxy, until } from "./support.mjs";

// Nothing is served at the public address, so the client must read its links at its own.
const FLAGS = ["--token", "sesame", "--public-url", "http://public.invalid/flows"];
const host = await new Host().serve(...FLAGS);
after(() => host.close());
host.deploy("probe", "probe-rust", "--edition", "2");
const client = new Client({ url: host.url, token: "sesame" });
const GO = { op: "wait", type: "go" };
const LISTEN = { op: "on_ask", type: "add" };
const emit = (chunks, more) => ({ op: "step", emit: chunks, delay_ms: 1, ...more });
const briefly = ({ kind, attempt, chunk, cause }) => [kind, attempt, chunk ?? cause].join(" ").trim();

test("an ask starts its run and gives the reply, a refusal has the handler's code, and the state is read", async () => {
  const start = { handler: "probe", input: [{ op: "state", key: "plan", value: "pro" }, LISTEN, GO] };
  const ask = () => client.ask("cart/1", "add", 9007199254740993n, { start, idempotency_key: "k" });
  const reply = { payload: 9007199254740993n, count: 1, results: [] };
  assert.deepEqual([await ask(), await ask()], [reply, reply]);
  const refusal = { name: "StepwellError", code: "sold-out", message: "refused", status: 422, refused: true };
  await assert.rejects(client.ask("cart/1", "add", { refuse: "sold-out" }), refusal);
  await assert.rejects(client.ask("nobody", "add"), { code: "run-not-found", refused: false });
  assert.deepEqual(await client.state("cart/1"), { plan: "pro" });
  assert.match((await client.createLink("cart/1", { ttl_ms: 1000 })).url, /^http:\/\/public\.invalid\/flows\/links\//);
});

test("a refusal keeps its details, and a reply may be null", async (t) => {
  const problem = '{"id": "2", "code": "sold-out", "detail": "no", "details": {"left": 9007199254740993}}';
  const replies = [
    { status: 422, type: "application/problem+json", text: problem },
    { status: 200, text: '{"id": "3", "reply": null}' },
  ];
  const canned = new Client({ url: (await proxy(t, host, () => replies.shift())).url });
  await assert.rejects(canned.ask("a", "add"), { refused: true, details: { left: 9007199254740993n } });
  assert.equal(await canned.ask("a", "add"), null);
});

test("an ask waits on through a lost reply and a 202, and is sent once", async (t) => {
  await client.start("probe", [GO, LISTEN, GO], { id: "slow" });
  const failures = [null, { status: 202, text: '{"id": "3"}' }];
  const asked = gate();
  const { url } = await proxy(t, host, async ({ path, body }, pass) => {
    if (failures.length === 0) {
      asked.open();
      return pass();
    }
    const headers = { authorization: "Bearer sesame" };
    assert.equal((await fetch(host.url + path.replace("20s", "0s"), { method: "POST", headers, body })).status, 202);
    return failures.shift();
  });
  const reply = new Client({ url, token: "sesame" }).ask("slow", "add");
  await asked;
  await client.send("slow", "go");
  assert.deepEqual([(await reply).count, (await client.ask("slow", "add")).count], [1, 2]);
  await assert.rejects(client.ask("slow", "unheard", 1, { signal: AbortSignal.timeout(1) }), { name: "TimeoutError" });
});

test("follow and watch give each event once across a SIGKILL in mid-stream", async () => {
  await client.start("probe", [emit(["a", "b"], { work_ms: 200_000 })], { id: "killed" });
  const [followed, watched] = [[], []];
  const collect = async (events, seen) => {
    for await (const event of events) seen.push(event);
  };
  const ends = [collect(client.follow("killed"), followed), collect(client.watch("killed"), watched)];
  const haveSeen = (attempt) =>
    until(() => [followed, watched].every((seen) => seen.some((event) => briefly(event) === `chunk ${attempt} b`)));
  await haveSeen(1);
  await host.kill();
  await host.serve(...FLAGS);
  await haveSeen(2);
  await client.cancel("killed", { force: true });
  await Promise.all(ends);
  const chunks = ["chunk 1 a", "chunk 1 b", "chunk 2 a", "chunk 2 b"];
  assert.deepEqual(watched.filter(({ kind }) => kind === "chunk").map(briefly), chunks);
  assert.deepEqual(
    followed.filter(({ kind }) => kind !== "status").map(briefly),
    chunks.toSpliced(2, 0, "hole 1 crash", "reset 2"),
  );
  assert.equal(followed.at(-1).status, "cancelled");
});

test("follow renews a link that expires, and repeats neither a chunk nor the status", async (t) => {
  await client.start("probe", [emit(["a"]), GO, emit(["b"])], { id: "long" });
  await until(async () => (await client.get("long")).status === "waiting");
  const { url, matching } = await proxy(t, host);
  const seen = [];
  const ended = (async () => {
    for await (const event of new Client({ url, token: "sesame" }).follow("long", { ttl_ms: 300 }))
      seen.push(event.chunk ?? event.status);
  })();
  await until(() => seen.length >= 2 && matching(/\/links$/).length >= 3);
  assert.deepEqual(seen, ["a", "waiting"]);
  await client.send("long", "go");
  await ended;
  assert.deepEqual([seen.filter((word) => word.length === 1), seen.at(-1)], [["a", "b"], "completed"]);
  await assert.rejects(client.follow("nobody").next(), { code: "run-not-found" });
  await assert.rejects(client.follow("long", { signal: AbortSignal.abort() }).next(), { name: "AbortError" });
});
