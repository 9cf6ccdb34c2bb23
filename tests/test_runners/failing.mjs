// Each test fails on the marked line, with the marked text.

import assert from "node:assert/strict";
import { test } from "node:test";
import { withHost } from "@stepwell/testing";

const withProbe = (body) => withHost(body, { project: "../probe.wasm", manifest: "../probe.toml" });
const wait = { op: "wait", type: "approval", prompt: "Refund?" };

test("stuck", () =>
  withProbe(async (host) => {
    const run = await host.start([{ op: "child", handler: "probe", id: "kid", input: [wait] }]);
    await run.output(); // here: an event of type "approval", and asks: Refund?
  }));

test("unanswered", () =>
  withProbe(async (host) => {
    const run = await host.start([wait]);
    return run.ask("add"); // here: the ask "add" has no answer after 400 days
  }));

test("a request with no stub, which the test ignores", () =>
  withProbe(async (host) => {
    const ops = [{ op: "step", url: "https://shop.test/a" }];
    await host.start(ops).catch(() => {}); // here: no stub for POST https://shop.test/a
  }));

test("a task with no stub", () =>
  withProbe(async (host) => {
    await host.start([{ op: "call", task: "save" }]); // here: no stub for the task "save"
  }));

test("an assertion in a stub", () =>
  withProbe(async (host) => {
    host.stubTask("save", (input) => assert.equal(input, 8)); // here: 7 !== 8
    await host.start([{ op: "call", task: "save", input: 7 }]);
  }));

test("an assertion on a run that is blocked", () =>
  withProbe(async (host) => {
    const run = await host.start([{ op: "trap" }]);
    assert.equal(await run.status(), "completed"); // here: The run "test" is blocked (trap)
  }));

test("a stub whose name is misspelt", () =>
  withProbe(async (host) => {
    host.stubStep("chrage", () => 2);
    const run = await host.start([{ op: "step", name: "charge", value: 1 }]);
    assert.deepEqual(await run.output(), [2]); // here: No step named "chrage" has begun
  }));

test("a crash", () =>
  withHost(
    async (host) => {
      const run = await host.start("returns-what-a-body-wrote");
      assert.equal(await run.output(), true); // here: fails with one after entry 3
    },
    { project: "../quirks.wasm", crashes: true },
  ));

test("a replay that diverges, though nothing is asserted", async () => {
  const start = (host) => host.start("reads-what-a-body-wrote");
  await withHost(start, { project: "../quirks.wasm", crashes: true }); // here: is blocked (diverged)
});
