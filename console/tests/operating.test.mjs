// Versions, schedules, queues, throttles and relays.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { scenario, step, wait } from "./scenario.mjs";

const deploy = (host, name) =>
  host.deploy("order", "probe-rust", "--config", `ops=${JSON.stringify([wait("go"), step(name), wait("end")])}`);
const versionOf = async (host, id) => (await host.call("GET", `runs/${id}`)).version;

scenario("an upgrade's report is whole, names its version, and outlives the page", async (host, user) => {
  deploy(host, "old");
  const late = Array.from({ length: 12 }, (_, number) => `late-${number}`);
  for (const id of ["early", "ended", ...late]) await host.call("POST", "runs", { handler: "order", id });
  await host.call("POST", "runs/ended/cancel", { force: true });
  for (const id of late) await host.send(id, "go", 0);
  await user.open("#/run?id=late-11");
  await user.sees("type “end”");
  deploy(host, "new");

  await user.open("#/handlers");
  await user.clicks("Dry run", "order");
  await user.sees(/Dry run on version 2, at .*: 1 run would move, and 12 would stay\./);
  await user.sees('the journal has the step "old", but the handler began the step "new"');
  await user.clicks("Show all 12");
  await user.follows("late-11");
  await user.isAt("late-11");
  await user.page.goBack();
  await user.sees("Dry run on version 2");
  assert.equal(await versionOf(host, "early"), 1);
  await user.follows("13");
  await user.sees("13 shown");
  await user.page.goBack();

  await user.clicks("Upgrade open runs", "order");
  await user.clicks("Move to version 2");
  await user.sees("1 run moved");
  assert.equal(await versionOf(host, "early"), 2);
  await user.page.getByRole("region", { name: "order" }).getByRole("button", { name: "Make current" }).first().click();
  await user.clicks("Roll back to version 1");
  await user.sees("This report is out of date: version 1 is current now.");
  assert.equal((await host.call("POST", "runs", { handler: "order" })).version, 1);
});

scenario("an upgrade or a rollback is refused once another version is current", async (host, user, join) => {
  deploy(host, "one");
  await host.call("POST", "runs", { handler: "order", id: "open" });
  deploy(host, "two");
  const colleague = await join();
  for (const person of [user, colleague]) await person.open("#/handlers");
  await user.clicks("Upgrade open runs", "order");
  await colleague.button("Make current", "order").first().click();
  deploy(host, "three");
  for (const [person, verb] of [
    [user, "Move to version 2"],
    [colleague, "Roll back to version 1"],
  ]) {
    await person.sees("Version 3 has become current since you opened this.");
    await person.clicks(verb);
    await person.sees("Nothing was done", person.dialog);
  }
  assert.equal(await versionOf(host, "open"), 1);
  assert.equal((await host.call("POST", "runs", { handler: "order" })).version, 3);
});

scenario(
  "a schedule shows its ticks in its own zone, pauses once, and says when it skips",
  async (host, user) => {
    await host.call("PUT", "schedules/new-year", { handler: "probe", cron: "0 3 1 1 *", time_zone: "Asia/Tokyo" });
    await host.call("PUT", "schedules/sync", { handler: "probe", every_ms: 1000, input: [wait("never")] });
    await host.call("PUT", "schedules/yule", { handler: "probe", cron: "TZ=Asia/Seoul 0 9 24 12 *" });
    await user.open("#/schedules");
    await user.sees("Times are in Asia/Seoul.", user.row("yule"));
    await user.sees("09:00:00 GMT+9", user.row("yule"));
    await user.sees("skipping ticks", user.row("sync"));
    assert.equal(
      await user
        .row("new-year")
        .getByText(/1 Jan \d{4}, 03:00:00 GMT\+9/)
        .count(),
      3,
    );
    const below = await user.row("sync").boundingBox();
    const pause = user.button("Pause", user.row("new-year"));
    const clickAgain = await user.aimsAt(pause);
    await pause.dblclick();
    await user.sees("It starts no runs.", user.row("new-year"));
    await clickAgain();
    assert.deepEqual(await user.row("sync").boundingBox(), below);
    await user.follows("All its runs", user.row("sync"));
    await user.sees("1 shown");
    assert.equal((await host.call("GET", "schedules")).items[0].paused, true);
  },
  { timezoneId: "America/Lima" },
);

scenario("a queue says when no worker takes its task, and leads to the runs that wait", async (host, user) => {
  await host.start("idle", [wait("go")]);
  await host.start("order", [{ op: "call", task: "save" }]);
  await user.open("#/queues");
  await user.sees(/^no worker$/);
  await host.call("POST", "queues/default/claim", { worker: "mailer", tasks: ["mail"] });
  await user.sees("no worker for “save”");
  await user.sees("mailer takes mail");
  await user.follows("1");
  await user.lists(["order"]);
});

scenario("of two people who edit a throttle, the second is refused and keeps the draft", async (host, user, join) => {
  await host.call("PUT", "throttles/vendor", { rate: { count: 1, per_ms: 86_400_000 } });
  await host.start("first", [step("pay", { throttle: "vendor" })]);
  await host.settled("first");
  await host.start("second", [step("pay", { throttle: "vendor" })]);
  const colleague = await join();
  await colleague.open("#/throttles");
  await colleague.follows("1");
  await colleague.lists(["second"]);
  for (const person of [user, colleague]) {
    await person.open("#/throttles");
    await person.clicks("Edit");
  }
  await user.page.getByLabel("Attempts at once").fill("7");
  await colleague.page.getByLabel("Unit").selectOption("s");
  await colleague.enters("Attempts", "50");
  assert.equal((await host.settled("second")).status, "completed");
  await user.sees("Someone has set it to 50 every 1 s since you saw it.");
  await user.clicks("Save");
  await user.sees("Nothing was done");
  assert.equal(await user.page.getByLabel("Attempts at once").inputValue(), "7");
  const [{ rate, concurrency }] = (await host.call("GET", "throttles")).items;
  assert.deepEqual([rate, concurrency], [{ count: 50, per_ms: 1000 }, null]);
  await user.page.getByLabel("Save my limits all the same").check();
  await user.clicks("Save");
  await user.sees(/^7$/, user.row("vendor"));
});

async function relayTo(host, answer) {
  const receiver = createServer((_request, reply) => answer(reply).end()).unref();
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  await host.kill();
  host.addRelay("billing", receiver);
  await host.serve();
}

const publish = (host, id) => host.start(id, [{ op: "publish", topic: "paid", payload: 1 }]);

scenario("a relay is not green while it has set anything aside, and delivers that again", async (host, user) => {
  const statuses = [400, 200, 200];
  await relayTo(host, (reply) => reply.writeHead(statuses.shift()));
  await publish(host, "refused");
  await user.open("#/relays");
  for (const text of [/^failing$/, "400"]) await user.sees(text, "billing");
  await publish(host, "accepted");
  await user.sees(/^1 entry set aside$/, "billing");
  await user.seesNo("healthy");
  await user.follows("refused");
  await user.isAt("refused");
  await user.follows("Overview");
  await user.follows("billing: 1 entry set aside");
  await user.clicks("Deliver again");
  await user.clicks("Deliver again", user.dialog);
  await user.sees("Its backlog is 0 runs, and it has set aside 0 entries.");
  await user.sees("healthy");
  assert.deepEqual(statuses, []);
});

scenario("a relay that is told to come back later says so", async (host, user) => {
  await relayTo(host, (reply) => reply.writeHead(503, { "retry-after": "3600" }));
  await publish(host, "news");
  await user.open("#/relays");
  for (const text of [/^failing$/, "503", "Its backlog is 1 run"]) await user.sees(text, "billing");
});
