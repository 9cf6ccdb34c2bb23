// The list of runs, its filters, and the verbs for many runs at once.

import assert from "node:assert/strict";
import { failing, scenario, step, wait } from "./scenario.mjs";

const statuses = async (host, query) => (await host.call("GET", `run-counts?${query}`)).statuses;
const settle = (host, id, ops, more) => host.start(id, ops, more).then(() => host.settled(id));

scenario("rows keep their places and tell the truth, and new runs wait to be shown", async (host, user) => {
  await user.open("#/runs?status=waiting");
  await user.sees("No runs match.");
  await host.start("first", [wait("go")]);
  await user.lists(["first"]);
  const before = await user.row("first").boundingBox();
  await host.start("second", [wait("go")]);
  await host.send("first", "go", 0);
  await user.sees("Completed in", user.row("first"));
  await user.button("Show 1 new").waitFor();
  assert.deepEqual(await user.row("first").boundingBox(), before);
  await user.clicks("Show 1 new");
  await user.lists(["second"]);
  await host.call("POST", "runs/second/cancel", { force: true });
  await host.call("DELETE", "runs/second");
  await user.sees("deleted", user.row("second"));
});

scenario("rows that newer runs have pushed off the page are still followed, at little cost", async (host, user) => {
  for (let number = 0; number < 51; number++) await host.start(`old-${number}`, [wait("go")]);
  await user.open("#/runs?ended=false");
  await user.sees("50 shown");
  const lookups = new Set();
  user.page.on("request", (request) => request.url().includes("/v1/runs/") && lookups.add(request.url()));
  await host.send("old-50", "go", 0);
  await user.sees("Completed in", user.row("old-50"));
  assert.equal(await user.button("Refresh the list").isEnabled(), true);
  for (let number = 0; number < 50; number++) await host.start(`new-${number}`, [wait("go")]);
  await user.button("Show 50+ new").waitFor();
  await host.call("POST", "runs/old-7/pause", {});
  await user.sees("Paused.", user.row("old-7"));
  assert.deepEqual([...lookups], [`${host.url}/v1/runs/old-50`]);
});

scenario(
  "every filter applies and shows, in a link that means the same to a colleague",
  async (host, user, join) => {
    for (let number = 0; number < 50; number++) await host.start(`run-${number}`, []);
    await settle(host, "order-1", [], { labels: { shop: "oslo", plan: "pro" } });
    await settle(host, "order-12", [failing("pay")], { labels: { shop: "oslo", plan: "pro" } });
    await settle(host, "order-13", [], { labels: { shop: "oslo", plan: "free" } });
    await user.open("#/runs");
    await user.sees("50 shown, newest first · 53 runs in all");
    await user.follows("Next page");
    await user.lists(["run-2", "run-1", "run-0"]);
    await user.enters("Run id", "order-1 ");
    await user.lists(["order-13", "order-12", "order-1"]);
    await user.sees("Open the run with exactly that id");
    await user.page.getByLabel("Status").selectOption("completed");
    await user.lists(["order-13", "order-1"]);
    await user.enters("Add a label", " shop = oslo ");
    await user.sees("label: shop=oslo");
    await user.follows("plan=pro");
    await user.lists(["order-1"]);
    await user.page.getByText("More filters").click();
    for (const [typed, meant] of [
      ["2020-01-02T09:30:00.000", "2020-01-02 09:30:00.000"],
      ["2020-01-02 09", "2020-01-02 09:00"],
      ["20200102", "2020-01-02 00:00"],
    ]) {
      await user.enters("Started since", typed);
      await user.sees(`since: ${meant} Europe/Oslo`);
      await user.lists(["order-1"]);
    }
    await user.enters("Started since", "yesterday");
    await user.sees("since: yesterday 00:00 Europe/Oslo");

    const colleague = await join({ timezoneId: "America/Lima" });
    await colleague.page.goto(user.page.url());
    await colleague.lists(["order-1"]);
    assert.equal(await colleague.page.getByRole("link", { name: "Remove the filter" }).count(), 5);
    await colleague.follows("Remove the filter status: completed");
    await colleague.lists(["order-12", "order-1"]);
    await colleague.open("#/runs?id=order-1&status=failed");
    await colleague.lists(["order-12"]);
  },
  { timezoneId: "Europe/Oslo" },
);

scenario("a filter that cannot apply is refused in a person's words", async (_host, user) => {
  for (const [query, words] of Object.entries({
    "label=bare": "Give a label as its name and value",
    "status=asleep": "No run has the status “asleep”",
    "version=-1": "A version is a whole number",
    "retried=perhaps": "either true or false",
    "colour=red": "This page has no filter “colour”",
    "handler=a&handler=b": "is given twice",
    "ended_since=teatime": '“ended since” is "teatime", which is not a time',
    "parent=nobody": "no run with that id",
  })) {
    await user.open(`#/runs?${query}`);
    await user.sees(words);
  }
});

scenario("starting an id that exists says that nothing was started", async (host, user) => {
  await settle(host, "order", []);
  await user.open("#/runs");
  await user.clicks("Start a run");
  await user.page.getByLabel("Input").fill("[]");
  await user.enters("Id", "order ");
  await user.sees("Nothing was started: a run with that id and input exists.");
  await user.page.getByLabel("Input").fill("null");
  await user.clicks("Start");
  await user.sees("Nothing was started: another run has that id.");
  await user.follows("order", user.dialog);
  await user.isAt("order");
  assert.equal((await host.call("GET", "run-counts")).total, 1);
});

scenario("a bulk retry counts first, takes children along, and reports its refusals", async (host, user) => {
  const labels = { batch: "night" };
  for (const id of ["a", "b", "c", "d"]) await settle(host, id, [failing("pay")], { labels });
  await settle(host, "parent", [
    { op: "child", id: "child", handler: "probe", input: [failing("pay")], on_failure: [] },
  ]);
  await settle(host, "refunded", [failing("pay", { on_failure: [step("refund")] })]);
  await settle(host, "careful", [{ op: "child", id: "handled", handler: "probe", input: [failing("pay")] }]);
  await user.open("#/runs");
  await user.clicks("Retry these…");
  await user.sees("That is 8 runs.");
  await settle(host, "later", [failing("pay")]);
  await user.clicks("Retry 8 runs");
  await user.sees("Done. Of 8 runs, 6 retried, 0 unchanged and 2 refused.");
  await user.sees("the handler went on with");
  await user.sees("Its parent was not retried");
  await user.sees("Retried since.", user.row(/^parent/));
  const { items } = await host.call("GET", "runs?status=failed&retried=false");
  assert.deepEqual(
    items.map(({ id }) => id),
    ["later", "handled", "refunded"],
  );
});

scenario("a bulk cancel spares a run that a colleague has resumed since the count", async (host, user, join) => {
  const blocking = [step("pay", { fail: 1, attempts: 1, on_exhausted: "block" }), wait("go")];
  for (const id of ["a", "b", "mended"]) await settle(host, id, blocking);
  await user.open("#/runs?status=blocked");
  await user.clicks("Cancel these…");
  await user.page.getByLabel("End them at once").check();
  const colleague = await join();
  await colleague.open("#/run?id=mended");
  await colleague.clicks("Try again");
  await colleague.sees("Waiting for an event");
  await user.clicks("Cancel 3 runs");
  await user.sees("Done. Of 3 runs, 2 cancelled, 0 unchanged and 1 refused.");
  await user.sees("this has changed since you saw it");
  assert.deepEqual(await statuses(host, ""), { cancelled: 2, waiting: 1 });
});

scenario("a bulk cancel names the retry that has taken over since the count", async (host, user) => {
  await settle(host, "order", [wait("go"), failing("pay"), wait("never")]);
  await user.open("#/runs");
  await user.clicks("Cancel these…");
  await user.button("Cancel 1 run").waitFor();
  await host.send("order", "go", 0);
  await user.sees("failed", user.row("order"));
  const retry = await host.call("POST", "runs/order/retry", {});
  await user.clicks("Cancel 1 run");
  await user.sees(`goes on in the retry "${retry.id}"`, user.dialog);
});

scenario("a bulk resume stops when the host dies, and goes on from there", async (host, user) => {
  for (let number = 0; number < 8; number++) {
    await host.start(`run-${number}`, [], { start_at: "2200-01-01T00:00:00Z" });
    await host.call("POST", `runs/run-${number}/pause`, {});
  }
  await user.open("#/runs");
  await user.clicks("Resume these…");
  let requests = 0;
  let death;
  await user.page.route("**/resume", async (route) => {
    if (++requests > 3) death ??= host.kill();
    await death;
    await route.continue();
  });
  await user.clicks("Resume 8 runs");
  await user.sees("Stopped. Of 8 runs, 3 resumed");
  await host.serve();
  await user.clicks("Go on");
  await user.sees("Done. Of 8 runs, 8 resumed");
  assert.deepEqual(await statuses(host, ""), { pending: 8 });
});
