// Every page at a phone's width, with the keyboard alone, and with text that looks like markup.

import assert from "node:assert/strict";
import { failing, PHONE, scenario, step, wait } from "./scenario.mjs";
import { fillShop, PAGES } from "./shop.mjs";

scenario(
  "no page is wider than a phone, even with long names",
  async (host, user) => {
    await fillShop(host, 20);
    const long = "W".repeat(120);
    host.deploy(long, "probe-rust");
    await host.start(long, [wait(long, { name: long, prompt: { question: long, [long]: long } })], {
      handler: long,
      labels: { note: long },
    });
    const token = host.command("token", "create", long, "--role", "admin");
    const fits = async (name) =>
      assert.equal(await user.page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width, name);
    await user.open("");
    await user.enters("Token", token);
    const own = [
      ["long", `#/run?id=${long}`, "Another answer"],
      ["filtered", `#/runs?handler=${long}`, "in all"],
    ];
    for (const [name, place, text] of [...PAGES.filter(([name]) => name !== "relays"), ...own]) {
      await user.open(`?namespace=default${place}`);
      await user.sees(text);
      await fits(name);
    }
    await user.clicks("Cancel these…");
    await user.sees("That is 1 run.");
    assert.ok(await user.dialog.evaluate((dialog) => dialog.scrollWidth <= dialog.clientWidth));
  },
  PHONE,
);

scenario(
  "a run is started, answered and retried with the keyboard alone, which never loses its place",
  async (_host, user) => {
    const { keyboard } = user.page;
    const focused = () =>
      user.page.evaluate(() => (document.activeElement === document.body ? null : document.activeElement.textContent));
    const press = async (target) => {
      await target.waitFor();
      for (let tabs = 0; !(await target.evaluate((element) => element === document.activeElement)); tabs++) {
        assert.ok(tabs < 100, `${target} is out of the keyboard's reach`);
        await keyboard.press("Tab");
      }
      await target.and(user.page.locator(':not([aria-disabled="true"])')).waitFor();
      await keyboard.press("Enter");
    };
    await user.open("");
    await press(user.page.getByRole("link", { name: "Runs", exact: true }));
    await press(user.button("Start a run"));
    await user.dialog.waitFor();
    await keyboard.press("Escape");
    await user.dialog.waitFor({ state: "detached" });
    assert.equal(await focused(), "Start a run");
    await press(user.button("Start a run"));
    await user.dialog.waitFor();
    for (const text of [JSON.stringify([wait("ok", { prompt: "Ship it?" }), failing("pay")]), "order"]) {
      await keyboard.press("Tab");
      await keyboard.insertText(text);
    }
    await keyboard.press("Enter");
    await user.sees("Ship it?");
    assert.notEqual(await focused(), null);
    await press(user.button("Pause"));
    await user.sees("Paused.");
    assert.equal(await focused(), "Pause");
    await press(user.button("Resume"));
    await press(user.button("Yes"));
    await user.sees("The cause is");
    assert.equal(await focused(), "Yes");
    await press(user.button("Clear closed questions"));
    await user.seesNo("You answered");
    assert.notEqual(await focused(), null);
    await press(user.button("Retry"));
    await press(user.button("Retry the run"));
    await user.sees("Completed in");
  },
);

scenario("markup stays text on every page, and in the names of files", async (host, user) => {
  const text = `../</pre><img src=x onerror=alert(1)><a href="javascript:alert(1)">/?#&%\u202e`;
  const path = encodeURIComponent(text);
  host.deploy(text, "probe-rust", "--allow-queue", text);
  await host.call("PUT", `throttles/${path}`, { concurrency: 1 });
  await host.call("PUT", `schedules/${path}`, { handler: text, cron: "0 3 1 1 *" });
  await host.start("failed", [{ op: "fail", message: text }], { handler: text });
  const ops = [
    step(text, { emit: [text], throttle: text }),
    { op: "print", text },
    { op: "status", message: text },
    { op: "state", key: text, value: text },
    { op: "put-blob", name: text, type: "text/html", text },
    {
      op: "all",
      ops: [wait(text, { prompt: { question: text, [text]: text } }), { op: "call", task: text, queue: text }],
    },
  ];
  await host.start(text, ops, { handler: text, labels: { note: text } });
  await host.send(text, "other", text);
  await host.work(text, text);
  const isText = async () => assert.equal(await user.page.locator("main img, main a[href^=javascript]").count(), 0);
  await user.open("#/runs");
  await user.follows(text);
  await user.clicks("Preview", "Blobs");
  const cards = [
    "Questions",
    "State",
    "Timeline",
    "Streamed output",
    "Logs",
    "Journal",
    "About",
    "Published state",
    "Blobs",
  ];
  for (const card of cards) await user.sees(text, card);
  await user.page.locator(".blob pre").waitFor();
  await isText();
  for (const [button, card, name] of [
    ["Export", undefined, /^_\._+pre__img_src_x_onerror_alert_1_[\w]+\.tar\.gz$/],
    ["Download", "Blobs", /^\w+$/],
  ]) {
    const [download] = await Promise.all([user.page.waitForEvent("download"), user.clicks(button, card)]);
    assert.match(download.suggestedFilename(), name);
  }
  for (const name of ["Overview", "Handlers", "Schedules", "Queues", "Throttles", "Inbox"]) {
    await user.page.getByRole("navigation").getByRole("link", { name }).click();
    await user.isAt(name);
    for (const card of name === "Overview" ? ["By handler", "Failures by cause"] : [undefined])
      await user.sees(text, card);
    await isText();
  }
  await user.clicks("Yes");
  await user.sees("You answered");
});

scenario("a blob's handle with half of a surrogate pair hides no question", async (host, user) => {
  await host.start("order", [wait("go", { prompt: "Pay?" })]);
  await host.call("POST", "runs/order/events", { type: "odd", payload: { $blob: "\ud800", bytes: 1, type: "a/b" } });
  await user.open("#/run?id=order");
  await user.sees("event.received");
  await user.sees("Pay?");
  await user.button("Download").first().waitFor({ state: "attached" });
});
