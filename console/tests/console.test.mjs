import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { Host } from "../../tests/support/host.mjs";
import { launch } from "./browser.mjs";

const browser = await launch();
after(() => browser.close());

const PHONE = { viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true };
const wait = (type, more) => ({ op: "wait", type, ...more });
const step = (name, more) => ({ op: "step", name, value: name, ...more });

/** Any exception, breach of the policy or request to elsewhere fails the test. */
function scenario(name, body, device = {}) {
  test(name, async () => {
    const [host, context, faults] = [await new Host().serve(), await browser.newContext(device), []];
    try {
      host.deploy("probe", "probe-rust");
      const page = await context.newPage();
      page.on("pageerror", (error) => faults.push(error.message));
      page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
      page.on("request", (request) => request.url().includes(host.url) || faults.push(request.url()));
      const user = {
        open: (place) => page.goto(`${host.url}/${place}`),
        sees: (text, card) =>
          (card ? page.getByRole("region", { name: card, exact: true }) : page).getByText(text).first().waitFor(),
        clicks: (name, within = page) => within.getByRole("button", { name, exact: true }).click(),
        dialog: page.getByRole("dialog"),
      };
      await body(host, page, user);
      assert.deepEqual(faults, []);
    } finally {
      await context.close();
      await host.close();
    }
  });
}

scenario(
  "the list begins with commands, follows new runs, and keeps its filters in the URL",
  async (host, page, user) => {
    const reply = await user.open("");
    assert.match(reply.headers()["content-security-policy"], /default-src 'none'/);
    await user.sees("stepwell new hello");
    await host.start("gold", [wait("go")], { labels: { tier: "gold" } });
    for (let number = 0; number < 50; number++) await host.start(`run-${number}`, []);
    await user.sees("run-49");
    const ids = async (last) => {
      await page.locator("tbody tr:last-child a.id", { hasText: last }).waitFor();
      return page.locator("tbody a.id").count();
    };
    await page.getByRole("link", { name: "Next page" }).click();
    assert.equal(await ids("gold"), 1);
    await page.getByLabel("Status").selectOption("completed");
    assert.equal(await ids("run-0"), 50);
    await page.reload();
    assert.equal(await ids("run-0"), 50);
    assert.equal(await page.getByLabel("Status").inputValue(), "completed");
    await user.open("#/runs?label=tier%3Dgold&handler=probe&version=1");
    assert.equal(await ids("gold"), 1);
    await page.getByLabel("Run id").fill("run-7");
    await page.keyboard.press("Enter");
    assert.equal(await ids("run-7"), 1);
    await user.open("#/runs?label=bare");
    await user.sees("must be given as NAME=VALUE");
  },
);

scenario(
  "on a phone a question is answered with one tap, or in words",
  async (host, page, user) => {
    const prompts = ["Ship the lamp?", { question: "Refund it?", no: { approved: false }, cents: 4200 }, "Why?"];
    await host.start(
      "order",
      prompts.map((prompt) => wait("approval", { prompt })),
    );
    await user.open("#/inbox");
    await user.sees("Ship the lamp?");
    await page.getByRole("button", { name: "Yes" }).tap();
    await user.sees("4200");
    await page.getByRole("button", { name: "No", exact: true }).tap();
    await user.sees("Why?");
    await page.getByText("Another answer").tap();
    await page.getByLabel("Answer", { exact: true }).fill("It broke");
    await user.clicks("Send");
    await user.sees("Nothing is waiting");
    assert.deepEqual((await host.settled("order")).output, [
      { payload: true },
      { payload: { approved: false } },
      { payload: "It broke" },
    ]);
    for (const [place, text] of [
      ["#/runs", "Completed in"],
      ["#/run?id=order", "run.completed"],
      ["#/handlers", "current"],
    ]) {
      await user.open(place);
      await user.sees(text);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width, place);
    }
  },
  PHONE,
);

scenario(
  "an answer that comes second is refused in the API's words, and answers nothing else",
  async (host, page, user) => {
    await host.start("order", [wait("ok", { prompt: "First?" }), wait("ok", { prompt: "Second?" })]);
    await user.open("#/inbox");
    await user.sees("First?");
    await page.route("**/events", (route) => host.send("order", "ok", "a colleague").then(() => route.continue()));
    await user.clicks("Yes");
    await user.sees("already answered");
    await user.sees("Second?");
    assert.equal((await host.call("GET", "runs/order/events")).items.length, 1);
  },
);

scenario("a double click does not answer the question that takes the first one's place", async (host, page, user) => {
  await host.start("order", [wait("ok", { prompt: "First?" }), wait("ok", { prompt: "Second?" })]);
  await user.open("#/inbox");
  await user.clicks("Yes");
  await user.sees("Second?");
  await page.getByRole("button", { name: "Yes" }).dispatchEvent("click", { detail: 2 });
  await user.clicks("No");
  assert.deepEqual((await host.settled("order")).output, [{ payload: true }, { payload: false }]);
});

scenario("a run is started by keyboard and watched live, with exact numbers", async (host, page, user) => {
  const ops = [
    wait("go"),
    step("flaky", { fail: 1, delay_ms: 1, usage: { tokens: 2 }, emit: ["Hel", "lo"] }),
    { op: "print", text: "a line" },
    { op: "progress", name: "pages", current: 3, total: 4 },
    { op: "child", name: "kid", handler: "probe", input: [] },
    wait("end"),
  ];
  await user.open("");
  await page.getByRole("button", { name: "Start a run" }).press("Enter");
  for (const text of [JSON.stringify(ops), "live"]) {
    await page.keyboard.press("Tab");
    await page.keyboard.insertText(text);
  }
  await page.keyboard.press("Enter");
  await user.sees("Waiting for an event of type “go”", "State");
  await user.sees("wait.started", "Journal");
  await user.clicks("Send an event");
  await page.getByLabel("Payload").fill("nope");
  await user.clicks("Send", user.dialog);
  await user.sees("The payload is not JSON");
  await page.getByLabel("Payload").fill("[9007199254740993, 1.0]");
  await user.clicks("Send", user.dialog);
  const cards = {
    State: "type “end”",
    Timeline: "×2",
    Logs: "a line",
    "Streamed output": /^flaky: Hello$/,
    Progress: "3 of 4",
    Usage: "4",
    Mailbox: "9007199254740993",
  };
  for (const [card, text] of Object.entries(cards)) await user.sees(text, card);
  await user.sees(/^1\.0$/, "Mailbox");
  await page.getByRole("button", { name: /child kid/ }).press("Enter");
  await user.sees("The child is");
  await host.send("live", "end", 0);
  await user.sees("Completed in", "State");
});

scenario("a week's wait does not squash the steps before it", async (host, page, user) => {
  await host.start("week", [step("short", { work_ms: 100 }), step("long", { work_ms: 300 }), wait("go")]);
  await page.clock.setSystemTime(Date.now() + 7 * 24 * 60 * 60 * 1000);
  await user.open("#/run?id=week");
  await page.locator(".axis").getByText("7 d").waitFor();
  const width = async (selector) => (await page.locator(selector).first().boundingBox()).width;
  const steps = (await width(".row:nth-child(1) .bar.step")) + (await width(".row:nth-child(2) .bar.step"));
  assert.ok(steps > 0.5 * (await width(".row .track")) && (await width(".bar.wait")) < steps);
});

scenario("a run is paused, resumed, exported, cancelled after a question, and forked", async (host, page, user) => {
  await host.start("order", [step("charge"), wait("go")]);
  await user.open("#/run?id=order");
  await user.clicks("Pause");
  await user.sees("Resume it to go on");
  await user.clicks("Resume");
  await user.sees("Waiting for an event");
  const [download] = await Promise.all([page.waitForEvent("download"), user.clicks("Export")]);
  assert.equal(JSON.parse(host.command("replay", await download.path(), "--json")).fits, true);

  await user.clicks("Cancel");
  await page.keyboard.press("Escape");
  assert.equal((await host.call("GET", "runs/order")).status, "waiting");
  await user.clicks("Cancel");
  await page.getByLabel("Reason").fill("out of stock");
  await user.clicks("Cancel the run");
  await user.sees("out of stock", "Error");

  await page.getByRole("button", { name: /step\.completed/ }).click();
  await user.clicks("Fork from here");
  await page.getByLabel("Id", { exact: true }).fill("again");
  await user.clicks("Fork", user.dialog);
  await page.getByRole("heading", { name: "again" }).waitFor();
  await user.sees("Waiting for an event");
});

scenario("a blocked run says what to do, and a spent budget can be raised", async (host, page, user) => {
  await host.start("stuck", [{ op: "trap" }]);
  await user.open("#/run?id=stuck");
  await user.sees("Deploy a fix", "State");
  await user.clicks("Cancel");
  await user.clicks("Cancel the run");
  await user.dialog.getByText("a blocked run cannot clean up").waitFor();
  await page.getByLabel("End it at once").check();
  await user.clicks("Cancel the run");
  await user.sees("clean-up did not finish");

  await host.start("costly", [step("ask", { usage: { tokens: 15 } }), step("more")], { budget: { tokens: 10 } });
  await user.open("#/run?id=costly");
  await user.sees("15 of 10", "Usage");
  await user.clicks("Resume");
  await user.clicks("Resume", user.dialog);
  await user.sees("15 of 30", "Usage");
  await user.sees("Completed in");
});

scenario("an upgrade is tried, done and rolled back, beside schedules and relays", async (host, _page, user) => {
  const deploy = (ops) => host.deploy("order", "probe-rust", "--config", `ops=${JSON.stringify(ops)}`);
  deploy([wait("go"), step("old"), wait("end")]);
  for (const id of ["early", "late"]) await host.call("POST", "runs", { handler: "order", id });
  await host.send("late", "go", 0);
  await user.open("#/run?id=late");
  await user.sees("type “end”");
  deploy([wait("go"), step("new"), wait("end")]);
  await host.call("PUT", "schedules/nightly", { handler: "probe", cron: "0 3 1 1 *" });
  await host.kill();
  fs.writeFileSync(`${host.folder}/stepwell.toml`, "[[relay]]\nname = 'disk'\nkind = 'files'\ndir = 'out'");
  await host.serve();

  await user.open("#/handlers");
  await user.clicks("Dry run");
  await user.sees("1 run would move, and 1 would stay");
  await user.sees('the journal has the step "old", but the handler began the step "new"');
  assert.equal((await host.call("GET", "runs/early")).version, 1);
  await user.clicks("Upgrade 2 runs");
  await user.clicks("Upgrade", user.dialog);
  await user.sees("1 run moved");
  assert.equal((await host.call("GET", "runs/early")).version, 2);
  await user.clicks("Roll back");
  await user.clicks("Use version 1");
  await user.sees("Make current");
  assert.equal((await host.call("POST", "runs", { handler: "order" })).version, 1);
  await user.clicks("Pause");
  await user.sees("paused", "Schedules");
  await user.sees("healthy", "Relays");
});

scenario("what a relay has set aside is shown, and delivered again", async (host, _page, user) => {
  const answers = ['{"ok": false, "error": "not_in_channel"}', '{"ok": true}'];
  const slack = createServer((_request, reply) => reply.end(answers.shift())).unref();
  await once(slack.listen(0, "127.0.0.1"), "listening");
  await host.kill();
  const url = `http://127.0.0.1:${slack.address().port}`;
  const relay = `[[relay]]\nname = 'chat'\nkind = 'slack'\ntoken_env = 'PATH'\nurl = '${url}'`;
  fs.writeFileSync(`${host.folder}/stepwell.toml`, relay);
  await host.serve();
  await host.start("news", [{ op: "publish", topic: "t", payload: "hi" }], { labels: { slack_channel: "C1" } });

  await user.open("#/handlers");
  await user.sees("failing", "Relays");
  await user.clicks("Redeliver");
  await user.sees("Entry 2 of news: Slack answered not_in_channel");
  await user.clicks("Deliver again");
  await user.sees("healthy", "Relays");
  assert.deepEqual(answers, []);
});

scenario("a token is asked for, kept, and bound to its role and namespace", async (host, page, user) => {
  host.deploy("probe", "probe-rust", "--namespace", "café");
  const create = (role) => host.command("token", "create", role, "--role", role, "--namespace", "café");
  const reader = create("read");
  host.token = create("send");
  await host.start("theirs", [wait("go")]);
  await user.open("#/run?id=theirs");
  for (const [token, text] of [
    ["guess", "That token is wrong"],
    [reader, "Waiting for an event"],
  ]) {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
    await user.sees(text);
  }
  await page.reload();
  await user.clicks("Pause");
  await user.sees("has the role `read`");
  for (const [namespace, text] of [
    ["bank", "alone; use one"],
    ["café", "theirs"],
  ]) {
    await page.getByLabel("Namespace").fill(namespace);
    await page.keyboard.press("Enter");
    await user.sees(text);
  }
  await user.clicks("Sign out");
  await user.sees("This host needs a token");
});

scenario("markup stays text wherever it is", async (host, page, user) => {
  const text = `</pre><img src=x onerror=alert(1)><a href="javascript:alert(1)">/?#&%`;
  host.deploy(text, "probe-rust");
  const ops = [
    step(text),
    { op: "print", text },
    { op: "status", message: text },
    wait(text, { prompt: { question: text, [text]: text } }),
  ];
  await host.start(text, ops, { handler: text, labels: { note: text } });
  await host.send(text, "other", text);
  await user.open("");
  await page.getByRole("link", { name: text, exact: true }).click();
  for (const card of ["State", "Timeline", "Logs", "Journal", "About"]) await user.sees(text, card);
  for (const name of ["Handlers", "Inbox"]) {
    assert.equal(await page.locator("main img, main a[href^=javascript]").count(), 0);
    await page.getByRole("navigation").getByRole("link", { name }).click();
    await page.getByRole("heading", { name, exact: true }).waitFor();
    await user.sees(text);
  }
  assert.equal(await page.locator("main img, main a[href^=javascript]").count(), 0);
  await user.clicks("Yes");
  assert.equal((await host.settled(text)).status, "completed");
});

scenario("when the host goes away the page says so, and then catches up", async (host, page, user) => {
  await host.start("order", [wait("go"), step("ship")]);
  await user.open("#/run?id=order");
  await user.sees("wait.started");
  await host.kill();
  await user.sees("The host does not answer");
  host.command("send", "order", "go");
  await host.serve();
  await user.sees("run.completed", "Journal");
  await user.sees("Completed in");
  assert.equal(await page.getByText("The host does not answer").count(), 0);
  assert.deepEqual(await page.locator(".journal > :first-child").allTextContents(), [
    "1",
    "2",
    "3",
    "4",
    "5",
    "6",
    "7",
  ]);
});

scenario("streamed text is whole for a late reader, and is not doubled by a reconnect", async (host, page, user) => {
  await host.start("chat", [step("talk", { emit: ["Hel", "lo"], work_ms: 200_000 })]);
  await user.open("#/run?id=chat");
  await user.sees(/^talk: Hello$/, "Streamed output");
  await host.kill();
  host.command("cancel", "chat", "--force");
  const reconnected = page.waitForRequest(/journal\?after=/);
  await host.serve();
  // The step's start is entry 2, and its chunks follow that.
  assert.notEqual(new URL((await reconnected).url()).searchParams.get("after"), "2");
  await user.sees("run.cancelled", "Journal");
  await user.sees(/^talk: Hello$/, "Streamed output");
  await page.reload();
  await user.sees(/^talk: Hello$/, "Streamed output");
});

scenario("asks, their answers and state are told in words", async (host, page, user) => {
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
  await page.getByRole("button", { name: /^ask add failed/ }).waitFor();
  await page.getByRole("button", { name: /^state get_state/ }).click();
  await user.sees("seats", "Timeline");
  await user.open("#/run?id=cart");
  await user.sees("Ready to answer asks of type “add”", "State");
  for (const text of ["plan set", "add, an ask", "add refused (sold-out)"]) await user.sees(text, "Journal");
  await page
    .getByRole("button", { name: /^listen add/ })
    .first()
    .click();
  await user.sees("sold-out", "Timeline");
});
