// What a run's page shows.

import assert from "node:assert/strict";
import fs from "node:fs";
import { scenario, step, wait } from "./scenario.mjs";

const lane = (user, name) => user.page.getByRole("region", { name: "Timeline" }).getByRole("button", { name });

scenario("a run is watched live, with exact numbers", async (host, user) => {
  await host.start("live", [
    wait("go"),
    step("flaky", { fail: 1, delay_ms: 1, usage: { tokens: 2 }, emit: ["Hel", "lo"] }),
    { op: "print", text: "a line" },
    { op: "progress", name: "pages", current: 3, total: 4 },
    wait("late", { name: "reminder", timeout_ms: 1 }),
    wait("end"),
  ]);
  await user.open("#/run?id=live");
  await user.sees("Waiting for an event of type “go”", "State");
  await user.clicks("Send an event");
  await user.page.getByLabel("Payload").fill("nope");
  await user.clicks("Send", user.dialog);
  await user.sees("The payload is not JSON");
  await user.page.getByLabel("Payload").fill("[9007199254740993, 1.0]");
  await user.clicks("Send", user.dialog);
  const cards = {
    State: "type “end”",
    Timeline: "×2",
    Logs: "a line",
    "Streamed output": /^flaky: Hello$/,
    Progress: "3 of 4",
    Usage: "4",
    Mailbox: "[9007199254740993,1.0]",
  };
  for (const [card, text] of Object.entries(cards)) await user.sees(text, card);
  await lane(user, "reminder timed out").waitFor();
  await host.send("live", "end", 0);
  await user.sees("Completed in", "State");
});

scenario("a week's wait does not squash the steps before it", async (host, user) => {
  await host.start("week", [step("short", { work_ms: 100 }), step("long", { work_ms: 300 }), wait("go")]);
  await user.page.clock.setSystemTime(Date.now() + 7 * 24 * 60 * 60 * 1000);
  await user.open("#/run?id=week");
  await lane(user, "wait waiting 7 d").waitFor();
  const width = async (selector) => (await user.page.locator(selector).first().boundingBox()).width;
  const steps = (await width(".row:nth-child(1) .attempt")) + (await width(".row:nth-child(2) .attempt"));
  assert.ok(steps > 0.5 * (await width(".row .track")) && (await width(".bar.wait")) < steps);
});

scenario("overlapping steps, a call's worker and a wait at a throttle are shown", async (host, user) => {
  await host.call("PUT", "throttles/vendor", { concurrency: 1 });
  const long = { work_ms: 200_000 };
  const ops = [step("one", long), step("two", { throttle: "vendor", ...long }), step("three", { throttle: "vendor" })];
  await host.start("busy", [
    { op: "call", task: "save" },
    { op: "all", ops },
  ]);
  await user.open("#/run?id=busy");
  await lane(user, "save no worker").waitFor();
  const token = await host.work("default", "db-7");
  await user.sees("the worker “db-7”", "State");
  await lane(user, "save with a worker").waitFor();
  await host.call("POST", `tasks/${token}/complete`, { result: 1 });
  await lane(user, "save done").click();
  for (const text of ["db-7", "default, where it waited"]) await user.sees(text, "The chosen operation");
  await lane(user, "three at a throttle").click();
  await user.sees("vendor, where it waited", "The chosen operation");
  const bar = (name) => lane(user, `${name} running`).locator(".attempt").boundingBox();
  const [one, two] = [await bar("one"), await bar("two")];
  assert.ok(one.x < two.x + two.width && two.x < one.x + one.width);
});

scenario(
  "a paused run does not wait at a throttle, and blocked children that are left out are listed",
  async (host, user) => {
    await host.call("PUT", "throttles/vendor", { rate: { count: 1, per_ms: 86_400_000 } });
    const child = { op: "start-child", handler: "probe", input: [{ op: "trap" }] };
    await host.start("parent", [
      child,
      child,
      child,
      child,
      ...["first", "second"].map((name) => step(name, { throttle: "vendor" })),
    ]);
    await user.open("#/run?id=parent");
    await lane(user, "second at a throttle").waitFor();
    await user.clicks("Pause");
    await lane(user, "second paused").waitFor();
    await user.follows("List them all.");
    await user.sees("4 shown");
  },
);

scenario("long lists follow a live run, say that they are cut, and lose nothing", async (host, user) => {
  const first = Array.from({ length: 30 }, (_, line) => ({ op: "print", text: `line ${line}` }));
  await host.start("long", [step("chatty", { first }), { op: "repeat", times: 60, ops: [wait("tick")] }, wait("end")]);
  await user.open("#/run?id=long");
  await lane(user, "chatty").click();
  await user.sees("line 29", "The chosen operation");
  await user.sees("Rows 19 to 32 of 32", "The chosen operation");
  await user.page.locator(".details .rows").evaluate((rows) => rows.scrollTo(0, 0));
  await user.sees("line 0", "The chosen operation");
  await lane(user, "chatty done").click();
  await user.page.getByRole("heading", { name: "long" }).click();
  for (let tick = 1; tick <= 60; tick++) await host.send("long", "tick", `tick ${tick}`);
  await user.sees("Rows 49 to 62 of 62", "Timeline");
  await user.sees("tick 60", "Mailbox");
  await user.sees("Rows 47 to 60 of 60", "Mailbox");
});

scenario("the journal's rows have the verb, the type, the error and the date", async (host, user) => {
  await host.start("order", [step("pay", { fail: 1, delay_ms: 1 }), wait("paid", { name: "receipt" })]);
  await user.open("#/run?id=order");
  await user.sees("receipt, type paid", "Journal");
  await host.call("POST", "runs/order/pause", { reason: "checking stock" });
  await user.sees("pause, checking stock", "Journal");
  await user.sees("pay, failed: attempt 1 was told to fail", "Journal");
  await user.sees(new RegExp(`^\\d+ \\w+ ${new Date().getFullYear()}, `), "Journal");
});

scenario("streamed text is whole after a reload or in a hidden tab, and a crash marks it", async (host, user) => {
  await host.start("chat", [wait("go"), step("talk", { emit: ["Hel", "lo"], work_ms: 200_000 })]);
  const hide = (isHidden) =>
    user.page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, isHidden);
  await user.open("#/run?id=chat");
  await user.sees("wait.started");
  await hide(true);
  await host.send("chat", "go", 0);
  const other = await user.newTab();
  await other.open("#/run?id=chat");
  await other.sees(/^talk: Hello$/, "Streamed output");
  await hide(false);
  await user.sees(/^talk: Hello$/, "Streamed output");
  await user.page.reload();
  await user.sees(/^talk: Hello$/, "Streamed output");
  await host.kill();
  host.command("cancel", "chat", "--force");
  await host.serve();
  await user.sees(/^talk: Hello \[its attempt did not finish\]$/, "Streamed output");
});

scenario("asks, their answers and state are told in words", async (host, user) => {
  const ask = (type, payload) => ({ op: "ask", name: type, run: "cart", type, payload });
  await host.start("cart", [
    { op: "state", key: "plan", value: { seats: 2 } },
    { op: "on_ask", type: "add" },
    { op: "woken" },
  ]);
  await host.start("asker", [ask("add", { refuse: "sold-out" }), { op: "get_state", run: "cart" }, ask("unheard")]);
  await user.open("#/run?id=asker");
  await user.sees("Waiting for the reply to its ask “unheard”", "State");
  await user.sees("add, to cart", "Journal");
  await lane(user, /^ask add failed/).waitFor();
  await lane(user, /^state get_state/).click();
  await user.sees("seats", "Timeline");
  await user.follows("cart", "Timeline");
  await user.sees("Ready to answer asks of type “add”", "State");
  await user.sees("seats", "Published state");
  for (const text of ["plan set", "add, an ask", "add refused (sold-out)"]) await user.sees(text, "Journal");
  for (const text of ["ask refused", "ask unread", "from asker"]) await user.sees(text, "Mailbox");
  await lane(user, /^listen add/)
    .first()
    .click();
  await user.sees("sold-out", "Timeline");
});

scenario("an ask's lane shows its reply", async (host, user) => {
  await host.start("cart", [{ op: "on_ask", type: "add" }, { op: "woken" }]);
  await host.start("asker", [{ op: "ask", name: "add", run: "cart", type: "add", payload: "lamp" }]);
  await user.open("#/run?id=asker");
  await lane(user, /^ask add done/).click();
  await user.sees("lamp", "Timeline");
});

scenario("a blob is previewed and downloaded", async (host, user) => {
  const text = `item,cents\n${"lamp,4200\n".repeat(500)}`;
  await host.start("report", [{ op: "put-blob", name: "sheet", type: "text/csv", text }]);
  await user.open("#/run?id=report");
  await user.sees("text/csv, 5,011 bytes from sheet", "Blobs");
  await user.clicks("Preview", "Blobs");
  for (const words of ["lamp,4200", "These are the first 4,096 bytes."]) await user.sees(words, "Blobs");
  const [download] = await Promise.all([user.page.waitForEvent("download"), user.clicks("Download", "Blobs")]);
  assert.match(download.suggestedFilename(), /^\w+\.csv$/);
  assert.equal(fs.readFileSync(await download.path(), "utf8"), text);
});

scenario("a run that is deleted, or whose id is used again, is not swapped for another", async (host, user) => {
  await host.start("order", []);
  await user.open("#/run?id=order");
  await user.sees("Completed in");
  await host.call("DELETE", "runs/order");
  await user.sees("no run with that id");
  await host.start("order", [wait("go")]);
  await user.sees("another has its id now");
  assert.equal(await user.button("Cancel").count(), 0);
});
