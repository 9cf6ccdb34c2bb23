// The worker library that is installed in $INSTALLED, against a real host. scripts/check-clients runs this.

import assert from "node:assert/strict";
import { once } from "node:events";
import { hostname } from "node:os";
import { after, describe, test } from "node:test";
import { Host } from "../../tests/support/host.mjs";
import { Client, Failure, gate, node, proxy, until, worker } from "./support.mjs";

const QUEUES = Array.from({ length: 32 }, (_, index) => `queue-${index}`);
const ANSWERS = /complete|fail|answers/;

async function serve() {
  const host = await new Host().serve("--token", "sesame");
  host.token = "sesame";
  host.deploy("probe", "probe-rust", ...QUEUES.flatMap((queue) => ["--allow-queue", queue]));
  return host;
}

// Setting up blocks this process, so it is all done before any lease is held.
const [shared, mortal] = [await serve(), await serve()];
after(() => Promise.all([shared.close(), mortal.close()]));
shared.deploy("probe", "probe-rust", "--allow-queue", "default", "--namespace", "café");
const newToken = (name, role) => JSON.parse(shared.command("token", "create", name, "--role", role, "--json")).token;
const [workToken, readToken] = [newToken("workers", "work"), newToken("readers", "read")];

/** A queue of the test's own, and the means to call it and to work on it. */
function setUp(t, host = shared) {
  const queue = QUEUES.pop();
  const client = new Client({ url: host.url, token: host.token });
  const logged = [];
  const start = async (...ops) => (await client.start("probe", ops)).id;
  const output = async (id) => (await client.wait(await id)).output;
  return {
    queue,
    client,
    logged,
    start,
    output,
    call: (task, more) => ({ op: "call", queue, task, delay_ms: 1, ...more }),
    perform: (...ops) => output(start(...ops)),
    async entries(id, kind) {
      const found = [];
      for await (const entry of client.watch(await id)) if (entry.kind === kind) found.push(entry);
      return found;
    },
    work(tasks, more) {
      const token = host === shared ? workToken : host.token;
      const made = worker({ queue, tasks, url: host.url, token, log: (line) => logged.push(line), ...more });
      const ended = made.run();
      t.after(() => made.stop());
      return { ...made, ended };
    },
  };
}

/** A task's function that runs until its signal fires. */
function abortable() {
  const [started, aborted] = [gate(), gate()];
  const hold = async (_, { signal }) => {
    started.open();
    await once(signal, "abort");
    aborted.open(signal.reason.code);
    return "too late";
  };
  return { started, aborted, hold };
}

describe("a worker", { concurrency: true, timeout: 120_000 }, () => {
  test("gets the input and the task, is named in the journal, and leaves other tasks alone", async (t) => {
    const { call, start, output, entries, work } = setUp(t);
    const input = { large: 9007199254740993n, text: "a\u2028b\0é" };
    const other = await start(call("other"));
    work({ echo: (input, { run, attempt }) => ({ input, run, attempt }), nothing() {} });
    const id = await start(call("echo", { input }), call("nothing"));
    assert.deepEqual(await output(id), [{ input, run: id, attempt: 1 }, null]);
    assert.equal((await entries(id, "call.answered"))[0].worker, `${hostname()}:${process.pid}`);
    work({ other: (_, { attempt }) => attempt });
    assert.deepEqual(await output(other), [1]);
  });

  test("takes the queue `default` unless it is told another, in any namespace", async (t) => {
    const settings = { token: shared.token, namespace: "café" };
    const client = new Client({ url: shared.url, ...settings });
    setUp(t).work({ double: (input) => input * 2 }, { queue: undefined, ...settings });
    const { id } = await client.start("probe", [{ op: "call", task: "double", input: 2 }]);
    assert.deepEqual((await client.wait(id)).output, [4]);
  });

  test("runs no more functions than its concurrency, and claims only for its free places", async (t) => {
    const { queue, call, start, output, work } = setUp(t);
    const id = await start({ op: "all", ops: Array.from({ length: 20 }, (_, input) => call("hold", { input })) });
    const { url, matching } = await proxy(t, shared);
    const gates = Array.from({ length: 20 }, gate);
    let [running, most] = [0, 0];
    const hold = async (index) => {
      most = Math.max(most, ++running);
      await gates[index];
      running--;
      return index;
    };
    work({ hold }, { url, concurrency: 3 });
    const counts = async () => {
      const { waiting, claimed } = (await shared.call("GET", "queues")).items.find(({ name }) => name === queue);
      return `${waiting} waiting, ${claimed} claimed`;
    };
    await until(() => running === 3);
    assert.equal(await counts(), "17 waiting, 3 claimed");
    gates[0].open();
    await until(async () => (await counts()) === "16 waiting, 3 claimed");
    assert.equal(JSON.parse(matching(/claim/).at(-1).body).limit, 1);
    for (const { open } of gates) open();
    assert.deepEqual([await output(id), most], [[[...gates.keys()]], 3]);
  });

  test("sends together the answers that became ready during a request, and a large one alone", async (t) => {
    const { call, start, output, work } = setUp(t);
    const sizes = [0, 1, 2, 3, 300_000];
    const id = await start({ op: "all", ops: sizes.map((input) => call("fill", { input })) });
    const [answering, mayAnswer] = [gate(), gate()];
    const { url, matching } = await proxy(t, shared, async ({ path }, pass) => {
      if (ANSWERS.test(path)) await Promise.all([answering.open(), mayAnswer]);
      return pass();
    });
    let ended = 0;
    const fill = async (size) => {
      if (size > 0) await answering;
      ended++;
      return "x".repeat(size);
    };
    work({ fill }, { url });
    await until(() => ended === sizes.length);
    mayAnswer.open();
    const lengths = (await output(id))[0].map((text) => text.length);
    const counts = matching(ANSWERS).map(({ body }) => JSON.parse(body).items?.length ?? 1);
    assert.deepEqual({ lengths, counts }, { lengths: sizes, counts: [1, 3, 1] });
  });

  test("keeps its lease by heartbeats, also while its answer is repeated", async (t) => {
    const { call, perform, work, logged } = setUp(t);
    const { url, matching } = await proxy(t, shared, ({ path }, pass) =>
      ANSWERS.test(path) && matching(/heartbeat/).length < 4 ? null : pass(),
    );
    work({ slow: () => until(() => matching(/heartbeat/).length >= 2).then(() => "kept") }, { url });
    assert.deepEqual(await perform(call("slow", { heartbeat_ms: 3000, attempts: 1 })), ["kept"]);
    assert.match(logged[0], /did not answer.*keeps trying/);
  });

  for (const [code, status, isRepeated] of [
    ["unavailable", 503, true],
    ["internal", 500, true],
    ["damaged", 500, false],
  ]) {
    test(`delivers other answers while the host meets one with ${code}`, async (t) => {
      const { call, start, perform, output, work, logged } = setUp(t);
      let isTroubled = true;
      const { url } = await proxy(t, shared, ({ path, body }, pass) =>
        isTroubled && /complete/.test(path) && body.includes("troubled")
          ? { status, type: "application/problem+json", text: JSON.stringify({ code, detail: "not stored" }) }
          : pass(),
      );
      work({ echo: (input) => input }, { url });
      const id = await start(call("echo", { input: "troubled" }));
      await until(() => logged.length > 0);
      assert.match(logged[0], isRepeated ? /not stored.*keeps trying/ : /lease will lapse: not stored/);
      assert.deepEqual(await perform(call("echo", { input: "other" })), ["other"]);
      isTroubled = false;
      if (isRepeated) assert.deepEqual(await output(id), ["troubled"]);
    });
  }

  for (const [cause, lose] of Object.entries({
    cancel: (client, id) => client.cancel(id),
    "lost race": (client, id) => client.send(id, "go"),
  })) {
    test(`hears of a ${cause} through the signal, and gives no answer`, async (t) => {
      const { client, call, start, work } = setUp(t);
      const { started, aborted, hold } = abortable();
      const { url, matching } = await proxy(t, shared);
      const { stop } = work({ hold }, { url });
      const id = await start({ op: "race", ops: [call("hold", { heartbeat_ms: 3000 }), { op: "wait", type: "go" }] });
      await started;
      await lose(client, id);
      assert.equal(await aborted, "cancelled");
      await stop();
      assert.deepEqual(matching(ANSWERS), []);
    });
  }

  test("aborts a function at its timeout, however long that is, and leaves one that ignores that its place", async (t) => {
    const { call, perform, work, logged } = setUp(t);
    const { aborted, hold } = abortable();
    const patient = (_, { signal }) => new Promise((resolve) => setTimeout(() => resolve(signal.aborted), 20));
    let isDeafOver = false;
    const deaf = async () => {
      await until(() => logged.length > 0);
      isDeafOver = true;
    };
    work({ hold, deaf, patient: (input, task) => !isDeafOver || patient(input, task) }, { concurrency: 1 });
    const brief = { timeout_ms: 100, attempts: 1 };
    const [held, late, last] = await perform(
      call("hold", brief),
      call("deaf", brief),
      call("patient", { timeout_ms: 2 ** 31 + 1 }),
    );
    assert.deepEqual([await aborted, held.error, late.error, last], ["timeout", "timeout", "timeout", false]);
    assert.match(logged.join(), /"deaf".*ignores its signal/);
  });

  test("lets the event loop turn between two functions of one claim that block", async (t) => {
    const { call, start, output, work, client } = setUp(t);
    const id = await start({ op: "all", ops: [0, 1].map((input) => call("block", { input })) });
    await until(async () => (await client.get(id)).waiting_on.length === 2);
    let hasLoopTurned = false;
    work({
      block() {
        setImmediate(() => {
          hasLoopTurned = true;
        });
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);
        return hasLoopTurned;
      },
    });
    assert.deepEqual(await output(id), [[false, true]]);
  });

  test("has an exception retried with the same key, and a Failure only if it says so", async (t) => {
    const { call, start, output, entries, work, logged } = setUp(t);
    const keys = [];
    work({
      flaky(_, { key, attempt }) {
        keys.push(key);
        if (attempt === 1) throw new RangeError("outer", { cause: new Error("inner") });
        if (attempt === 2) throw new Failure("slow-down", "later", { retry_after_ms: 0.5 });
        return attempt;
      },
      async declined(_, { key }) {
        keys.push(key);
        throw new Error("wrapped", { cause: new Failure("declined", "no funds", { details: { cents: 5 } }) });
      },
    });
    const id = await start(call("flaky"), call("declined"));
    assert.deepEqual(await output(id), [3, { error: "declined", message: "no funds" }]);
    assert.deepEqual([keys.length, new Set(keys.slice(0, 3)).size, new Set(keys).size], [4, 1, 2]);
    const [first, second, , last] = (await entries(id, "call.answered")).map(({ error }) => error);
    assert.deepEqual([first.code, first.message], ["error", "RangeError: outer: Error: inner"]);
    assert.match(first.stack, /^at .*flaky.*worker\.test\.mjs/);
    assert.deepEqual([second.code, last.details], ["slow-down", { cents: 5 }]);
    assert.match(logged[0], /^the task "flaky" of the run .* failed with error: RangeError: outer.*\nat .*flaky/);
  });

  test("fails a task for good if its result cannot be stored, and spoils no other answer", async (t) => {
    const { call, start, output, work } = setUp(t);
    const circle = {};
    circle.circle = circle;
    const results = [
      ["too-large", "é".repeat(600_000)],
      ["invalid-json", { file: new Uint8Array(3) }],
      ["invalid-json", { file: Buffer.from("abc") }],
      ["invalid-json", circle],
      ["invalid-json", Number.NaN],
      ["invalid-json", () => {}],
      ["too-deep", Array.from({ length: 200 }).reduce((inner) => [inner], 1)],
      [undefined, { rows: [], parse() {} }],
    ];
    const id = await start({ op: "all", ops: results.map((_, input) => call("give", { input })) });
    let calls = 0;
    work({ give: (index) => ++calls && results[index][1] });
    const [given] = await output(id);
    assert.deepEqual([given.map(({ error }) => error), calls], [results.map(([code]) => code), results.length]);
    for (const { message } of given.slice(0, 5)) assert.match(message, /task\.putBlob/);
  });

  test("survives whatever a function throws", async (t) => {
    const { call, perform, work } = setUp(t);
    const { proxy: revoked, revoke } = Proxy.revocable({}, {});
    revoke();
    const thrown = [
      undefined,
      { status: 5 },
      revoked,
      new Error("\ud800".repeat(2 ** 20)),
      new Failure("", "no code"),
      new Failure("odd", "details", { details: new Map() }),
    ];
    const tasks = {
      raise(index) {
        throw thrown[index];
      },
      fine: () => "fine",
    };
    work(tasks, { concurrency: 1 });
    const results = await perform(...thrown.map((_, input) => call("raise", { input, attempts: 1 })), call("fine"));
    const codes = results.map((result) => result.error ?? result);
    assert.deepEqual(codes, ["error", "error", "error", "error", "error", "odd", "fine"]);
    assert.equal(results[1].message, '{"status":5}');
  });

  test("outlasts a host that is killed under a running task, which costs no attempt", async (t) => {
    const { call, start, output, perform, work, logged } = setUp(t, mortal);
    const [started, mayEnd] = [gate(), gate()];
    work({ hold: (_, { attempt }) => Promise.all([started.open(), mayEnd]).then(() => attempt) });
    const id = await start(call("hold"));
    await started;
    await mortal.kill();
    mayEnd.open();
    await until(() => logged.length > 0);
    await mortal.serve("--token", "sesame");
    assert.deepEqual([await output(id), await perform(call("hold"))], [[1], [1]]);
    assert.match(logged.join("\n"), /^the host at .* keeps trying\nthe host answers again$/);
  });

  test("runs the tasks of a claim that is in flight when it is stopped, and claims no more", async (t) => {
    const { call, start, output, work } = setUp(t);
    const id = await start(call("echo", { input: 1 }));
    const [claimed, mayReply] = [gate(), gate()];
    const { url, matching } = await proxy(t, shared, async (_, pass) => {
      const reply = await pass();
      await Promise.all([claimed.open(), mayReply]);
      return reply;
    });
    const { stop } = work({ echo: (input) => new Promise((resolve) => setTimeout(resolve, 20, input)) }, { url });
    await claimed;
    const stopped = stop();
    mayReply.open();
    await stopped;
    assert.deepEqual([matching(ANSWERS).length, matching(/claim/).length, await output(id)], [1, 1, [1]]);
  });

  test("interrupts a task at the end of the grace period, so that another worker gets it at once", async (t) => {
    const { call, start, output, entries, work } = setUp(t);
    const { started, aborted, hold } = abortable();
    const { stop } = work({ hold }, { grace_ms: 10, concurrency: 1 });
    const id = await start(call("hold", { heartbeat_ms: 3_600_000 }));
    await started;
    await stop();
    work({ hold: (_, { attempt }) => attempt });
    assert.deepEqual([await aborted, await output(id)], ["interrupted", [2]]);
    assert.equal((await entries(id, "call.answered"))[0].error.code, "interrupted");
  });

  test("finishes its task on SIGTERM, and lets its process end", async (t) => {
    const { queue, call, start, output } = setUp(t);
    // Without that function the worker uses `fetch`, as it does for HTTPS and in older runtimes.
    const source = `
      import { once } from "node:events";
      import { worker } from "@stepwell/client";
      delete process.getBuiltinModule;
      const hold = async () => (await Promise.all([once(process, "SIGTERM"), console.log("started")]))[0][0];
      await worker({ queue: "${queue}", concurrency: 1, tasks: { hold } }).run();`;
    const variables = { STEPWELL_URL: shared.url, STEPWELL_TOKEN: workToken };
    const child = node(t, ["--input-type=module", "--eval", source], variables);
    const id = await start(call("hold", { attempts: 1 }));
    await once(child.stdout, "data");
    child.kill("SIGTERM");
    assert.deepEqual([await once(child, "exit"), await output(id)], [[0, null], ["SIGTERM"]]);
  });

  test("reaches its task's blobs with a token of the role work, and no others", async (t) => {
    const { client, call, perform, work } = setUp(t);
    const [given, foreign] = [await client.putBlob("some text"), await client.putBlob("not for workers")];
    work({
      async shout({ file }, { getBlob, putBlob }) {
        const { body } = await getBlob(file, { range: [5] });
        return putBlob(body, { type: "text/csv" });
      },
      miss: ({ file }, { getBlob }) => getBlob(file, { range: [100] }),
      pry: (_, { getBlob }) => getBlob(foreign).catch((error) => error.status),
    });
    const [made, status] = await perform(call("shout", { input: { file: given } }), call("pry"));
    assert.deepEqual([made.type, await (await client.getBlob(made)).text()], ["text/csv", "text"]);
    assert.equal(status, 403);
    assert.equal((await perform(call("miss", { input: { file: given } })))[0].error, "invalid-range");
  });

  test("ends with the host's refusal of its token or its queue, and refuses wrong options at once", async (t) => {
    const { work } = setUp(t);
    const tasks = { nothing() {} };
    await assert.rejects(work(tasks, { token: "wrong" }).ended, { name: "StepwellError", code: "unauthorized" });
    await assert.rejects(work(tasks, { token: readToken }).ended, { code: "forbidden" });
    await assert.rejects(work(tasks, { queue: "no\nname" }).ended, { code: "invalid-name" });
    assert.throws(() => worker({ tasks: {} }), /`tasks`/);
    assert.throws(() => worker({ tasks, concurrency: 0 }), /`concurrency`/);
    assert.throws(() => worker({ tasks, concurency: 2 }), /no option `concurency`/);
    assert.throws(() => worker({ tasks, retry_ms: 0 }), /no option `retry_ms`/);
  });
});
