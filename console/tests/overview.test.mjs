// The first page.

import assert from "node:assert/strict";
import { failing, scenario, step, wait } from "./scenario.mjs";

scenario("each figure leads to exactly its runs", async (host, user) => {
  host.deploy("refund", "probe-rust");
  const ended = {
    good: [[step("pay")]],
    declined: [[failing("pay")]],
    slow: [[step("pay", { work_ms: 200_000, timeout_ms: 1, attempts: 1, on_failure: [] })], { handler: "refund" }],
    stuck: [[{ op: "trap" }]],
  };
  for (const [id, [ops, more]] of Object.entries(ended)) await host.start(id, ops, more).then(() => host.settled(id));
  await host.start("asking", [wait("ok", { prompt: "Ship it?" })]);
  await host.start("calling", [{ op: "call", task: "save" }]);
  const leads = async (name, place, ids) => {
    await user.open("#/");
    await user.follows(name, place);
    await user.lists(ids);
  };
  await leads("6", "Over time", ["calling", "asking", "stuck", "slow", "declined", "good"]);
  await leads("3", "Over time", ["slow", "declined", "good"]);
  await leads("2", "Over time", ["slow", "declined"]);
  await leads("1", user.row("timeout"), ["slow"]);
  await leads("1", user.row(/^probe/), ["declined"]);
  await leads("1 × trap", "Blocked runs", ["stuck"]);
  await leads("1 × timeout", "Failed in 24 h, not retried", ["slow"]);
  await leads("default: 1 task", "Queues with no worker", ["calling"]);
  await user.open("#/");
  await user.sees("attempt 1 was told to fail", "Failures by cause");
  await user.follows("1 from probe", "Open questions");
  await user.sees("Ship it?");
  await user.open("#/");
  await user.follows("refund", "By handler");
  await user.sees("timeout", "Failures by cause");
  await user.seesNo("told to fail");
});

scenario("a click in a chart picks its period, and the chart is drawn in either scheme", async (host, user) => {
  await host.start("order", []);
  const { created_at } = await host.settled("order");
  await user.open("#/?range=1h");
  await user.sees("Started", "Over time");
  const periods = user.page.getByLabel("Period", { exact: true });
  const chart = user.page.locator(".u-over").first();
  await chart.click({ position: { x: 2, y: 50 } });
  await user.page.locator(".figures").getByRole("link").first().waitFor({ state: "detached" });
  assert.equal(await periods.inputValue(), await periods.locator("option").last().getAttribute("value"));
  await periods.selectOption(String(Math.floor(Date.parse(created_at) / 60_000) * 60_000));
  const hasColour = (wanted) => {
    const canvas = document.querySelector("canvas");
    return String(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data).includes(wanted);
  };
  await user.page.waitForFunction(hasColour, "29,95,194,255");
  await user.page.emulateMedia({ colorScheme: "dark" });
  await user.page.waitForFunction(hasColour, "125,177,255,255");
  await user.follows("1", "Over time");
  await user.lists(["order"]);
  await user.sees(/^until: /);
});

scenario("an open overview rests a hundred times as long as its count took", async (_host, user) => {
  await user.page.clock.install();
  let counts = 0;
  await user.page.route("**/run-history*", async (route) => {
    if (++counts === 1) await user.page.clock.fastForward(2000);
    await route.continue();
  });
  await user.open("#/");
  await user.sees("Counted at");
  const heartbeat = user.page.waitForResponse("**/whoami");
  await user.page.clock.fastForward(150_000);
  await heartbeat;
  assert.equal(counts, 1);
  const again = user.page.waitForResponse("**/run-history*");
  await user.page.clock.fastForward(151_000);
  await again;
});
