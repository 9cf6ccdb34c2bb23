// Steering one run, and getting it going again.

import assert from "node:assert/strict";
import { failing, scenario, step, wait } from "./scenario.mjs";

const deploy = (host, ops) => host.deploy("order", "probe-rust", "--config", `ops=${JSON.stringify(ops)}`);

scenario("a run is paused by a double click, resumed, exported, cancelled, and forked", async (host, user) => {
  await host.start("order", [step("charge"), wait("go")]);
  await user.open("#/run?id=order");
  await user.sees("Waiting for an event");
  const clickAgain = await user.aimsAt(user.button("Pause"));
  await user.button("Pause").dblclick();
  await user.sees("Resume it to go on");
  await clickAgain();
  await user.clicks("Resume");
  await user.sees("Waiting for an event");
  const [download] = await Promise.all([user.page.waitForEvent("download"), user.clicks("Export")]);
  assert.equal(JSON.parse(host.command("replay", await download.path(), "--json")).fits, true);

  await user.clicks("Cancel");
  await user.page.keyboard.press("Escape");
  assert.equal((await host.call("GET", "runs/order")).cancel_deadline, null);
  await user.clicks("Cancel");
  await user.enters("Reason", "out of stock");
  await user.sees("out of stock", "Error");
  const { items } = await host.call("GET", "runs/order/journal");
  const verbs = items.filter(({ kind }) => kind === "control.requested").map(({ verb }) => verb);
  assert.deepEqual(verbs, ["pause", "resume", "cancel"]);

  await user.page.getByRole("button", { name: /step\.completed/ }).click();
  await user.clicks("Fork from here");
  await user.enters("Id", "again");
  await user.isAt("again");
  await user.follows("order", "About");
  await user.isAt("order");
});

scenario("a pause or a cancel during a long step says what it waits for", async (host, user) => {
  await host.start("slow", [step("long", { work_ms: 200_000 })]);
  await user.open("#/run?id=slow");
  await user.sees("step.started");
  await user.clicks("Pause");
  await user.sees("Pausing after this step.");
  assert.equal(await user.button("Pause").isDisabled(), true);
  await user.clicks("Cancel");
  await user.clicks("Cancel the run");
  await user.sees("Cancelling after this step.");
  await user.clicks("Cancel");
  await user.clicks("End it at once");
  await user.sees("its clean-up did not finish");
});

scenario("a clean-up that traps is shown as cancelled, with its deadline", async (host, user) => {
  await host.start("order", [wait("go"), { op: "trap" }]);
  await user.open("#/run?id=order");
  await user.sees("Waiting for an event");
  await host.call("POST", "runs/order/cancel", { grace_ms: 3 * 3_600_000 });
  await user.sees("Cancelled, and its clean-up is stuck. It ends in 3 h at the latest.");
  await user.seesNo("Nothing is lost");
  await user.clicks("End it now");
  await user.clicks("End it at once");
  await user.sees("its clean-up did not finish");
});

scenario("a failed run opens at its failed step, and is retried", async (host, user) => {
  const many = Array.from({ length: 40 }, (_, number) => step(`fine-${number}`));
  await host.start("order", [{ op: "all", ops: [...many, failing("charge", { attempts: 1, work_ms: 50 }), ...many] }]);
  await user.open("#/run?id=order");
  await user.sees("The cause is the step “charge”", "State");
  await user.sees("attempt 1 was told to fail", "The chosen operation");
  const list = await user.page.locator(".rows").first().boundingBox();
  const row = await user.page.getByRole("button", { name: "step charge failed" }).boundingBox();
  assert.ok(row.y >= list.y && row.y + row.height <= list.y + list.height);
  await user.clicks("Retry");
  await user.clicks("Retry the run");
  await user.sees("has only one attempt", user.dialog);
  await user.page.getByLabel("Allow it to run again").check();
  await user.clicks("Retry the run");
  await user.sees("Completed in");
  await user.follows("order", "About");
  await user.sees("It was retried, and order-retry-", "State");
});

scenario("a parent leads to its blocked child, and says what becomes of a detached one", async (host, user) => {
  const blocking = [step("book", { fail: 1, attempts: 1, on_exhausted: "block" })];
  await host.start("parent", [
    { op: "start-child", name: "reminder", id: "free", handler: "probe", input: [wait("go")], detached: true },
    { op: "child", name: "shipping", id: "stuck", handler: "probe", input: blocking },
  ]);
  await user.open("#/run?id=parent");
  await user.sees("Its child stuck is blocked (exhausted).");
  await user.clicks("Cancel");
  await user.sees("This also cancels 1 open child. This does not stop 1 detached child.");
  await user.clicks("Close");
  await user.follows("stuck", "State");
  await user.page.getByRole("button", { name: "step book out of attempts" }).waitFor();
  await user.clicks("Try again");
  await user.sees("Completed in");
  await user.follows("parent", "About");
  await user.sees("Completed in", "State");
  await user.page.getByRole("button", { name: "child reminder waiting" }).waitFor();
});

scenario("a bug is repaired once a fix is deployed", async (host, user) => {
  deploy(host, [step("pay"), { op: "trap" }]);
  await host.call("POST", "runs", { handler: "order", id: "order" });
  await user.open("#/run?id=order");
  await user.clicks("Repair");
  await user.sees("It is on version 1, the current one.");
  assert.equal(await user.button("Move and resume").isDisabled(), true);
  deploy(host, [step("pay"), step("ship")]);
  await user.sees("replayed on version 2");
  await user.clicks("Move and resume");
  await user.sees("Completed in");
  assert.deepEqual((await host.settled("order")).output, ["pay", "ship"]);
});

scenario("a missing throttle is set, and a spent budget is raised", async (host, user) => {
  await host.start("early", [step("pay", { throttle: "stripe" })]);
  await user.open("#/run?id=early");
  await user.sees("The cause is the step “pay”");
  await user.clicks("Set the throttle");
  await user.enters("Attempts at once", "2");
  await user.sees("The throttle has been set since.");
  await user.clicks("Try again");
  await user.sees("Completed in");

  await host.start("costly", [step("ask", { usage: { tokens: 15 } }), step("more")], { budget: { tokens: 10 } });
  await user.open("#/run?id=costly");
  await user.sees("Resume it with a higher budget");
  await user.clicks("Resume");
  await user.clicks("Resume", user.dialog);
  await user.sees("15 of 30", "Usage");
  await user.sees("Completed in");
});

scenario(
  "a retry or a repair does nothing to a run that is no longer the one in its dialog",
  async (host, user, join) => {
    await host.start("order", [failing("pay")]);
    await user.open("#/run?id=order");
    await user.clicks("Retry");
    await host.call("DELETE", "runs/order");
    await host.start("order", [failing("refund")]);
    await user.sees("another has its id now", user.dialog);
    await user.clicks("Retry the run");
    await user.sees("Nothing was done", user.dialog);
    assert.equal((await host.settled("order")).retried_as, null);

    deploy(host, [{ op: "trap" }]);
    await host.call("POST", "runs?wait=30s", { handler: "order", id: "buggy" });
    deploy(host, [wait("go")]);
    const colleague = await join();
    await colleague.open("#/run?id=buggy");
    deploy(host, [wait("go"), step("more")]);
    await user.open("#/run?id=buggy");
    await user.clicks("Repair");
    await user.sees("replayed on version 3");
    await host.call("POST", "handlers/order/upgrade", { to: 2 });
    await colleague.clicks("Resume");
    await colleague.sees("Waiting for an event");
    await user.clicks("Move and resume");
    await user.sees("Nothing was done", user.dialog);
    assert.equal((await host.call("GET", "runs/buggy")).version, 2);
  },
);

scenario("after a fix is deployed, blocked runs are moved and resumed, one by one or together", async (host, user) => {
  deploy(host, [{ op: "trap" }]);
  for (const id of ["moved", "a", "b"]) await host.call("POST", "runs?wait=30s", { handler: "order", id });
  deploy(host, [step("ship")]);
  await host.call("POST", "handlers/order/upgrade", { runs: ["moved"] });
  await user.open("#/run?id=moved");
  await user.sees("It has moved to version 2 since it was blocked.");
  await user.clicks("Try again");
  await user.sees("Completed in");
  await user.open("#/runs?status=blocked");
  await user.clicks("Resume these…");
  await user.page.getByLabel("First move the blocked runs on other versions (2 of these)").check();
  await user.clicks("Resume 2 runs");
  await user.sees("Done. Of 2 runs, 2 resumed");
  for (const id of ["a", "b"]) assert.deepEqual((await host.settled(id)).output, ["ship"]);
});

scenario("a fork's source keeps its open child, and so does a run that continues as new", async (host, user) => {
  const child = (id) => ({ op: "start-child", id, handler: "probe", input: [wait("go")] });
  await host.start("source", [child("first"), wait("go")]);
  await host.call("POST", "runs/source/fork", { id: "fork", from: (await host.settled("source")).last_seq });
  await user.open("#/run?id=fork");
  await user.sees("with the source");
  await user.clicks("Cancel");
  await user.button("Cancel the run").waitFor();
  assert.doesNotMatch(await user.dialog.innerText(), /child/);
  await user.clicks("Close");

  await host.start("loop", [child("second"), { op: "continue", ops: [wait("go")] }]);
  await user.page.route("**/runs?*parent=*", (route) => route.fulfill({ json: { items: [], next: null } }));
  await user.open("#/run?id=loop");
  await user.sees("run.continued");
  await user.sees("not ended");
});
