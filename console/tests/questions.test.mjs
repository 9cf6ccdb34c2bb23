// An answer reaches the question that the person was looking at, or nothing.

import assert from "node:assert/strict";
import { PHONE, scenario, step, wait } from "./scenario.mjs";

const asking = (...prompts) => prompts.map((prompt) => wait("ok", { prompt }));
const payloads = async (host, id) => (await host.call("GET", `runs/${id}/events`)).items.map(({ payload }) => payload);

scenario(
  "on a phone a question is answered with one tap, or in words",
  async (host, user) => {
    await host.start(
      "order",
      asking("Ship the lamp?", { question: "Refund it?", no: { approved: false }, cents: 4200 }, "Why?"),
    );
    await user.open("#/inbox");
    await user.button("Yes").tap();
    await user.sees("You answered with Yes.", user.card("Ship the lamp?"));
    await user.button("No", user.card("4200")).tap();
    await user.card("Why?").getByText("Another answer").tap();
    await user.card("Why?").getByLabel("Answer", { exact: true }).fill("It broke ");
    await user.clicks("Send", user.card("Why?"));
    const answers = [true, { approved: false }, "It broke "];
    assert.deepEqual(
      (await host.settled("order")).output,
      answers.map((payload) => ({ payload })),
    );
    await user.page.locator(".count:empty").waitFor({ state: "attached" });
    await user.clicks("Clear closed questions");
    await user.seesNo("You answered");
  },
  PHONE,
);

for (const [where, place, runs] of [
  ["the same run's next question", "#/inbox", { a: asking("Refund 5 EUR?", "Refund 5000 EUR?") }],
  ["the next question on the run's page", "#/run?id=a", { a: asking("Refund 5 EUR?", "Refund 5000 EUR?") }],
  ["another run's question", "#/inbox", { a: asking("Refund 5 EUR?"), b: asking("Refund 5000 EUR?") }],
]) {
  scenario(`a late tap does not answer ${where}`, async (host, user, join) => {
    for (const [id, ops] of Object.entries(runs)) await host.start(id, ops);
    const colleague = await join();
    for (const person of [user, colleague]) await person.open(place);
    const tap = await user.aimsAt(user.button("Yes", user.card("Refund 5 EUR?")));
    await colleague.clicks("No", colleague.card("Refund 5 EUR?"));
    await user.sees(/This is closed\. Someone answered No at \d/, user.card("Refund 5 EUR?"));
    await user.button("Yes", user.card("5000")).click({ trial: true });
    await user.page.evaluate(() => scrollTo(0, 0));
    await tap();
    await user.clicks("No", user.card("5000"));
    await user.sees("You answered with No.", user.card("5000"));
    assert.deepEqual((await Promise.all(Object.keys(runs).map((id) => payloads(host, id)))).flat(), [false, false]);
  });
}

scenario("an older run's question goes below the one being read, and is deaf at first", async (host, user) => {
  await host.start("older", [wait("go"), ...asking("Delete everything?")]);
  await host.start("newer", asking("Ship the lamp?"));
  await user.open("#/inbox");
  const tap = await user.aimsAt(user.button("Yes"));
  await user.page.evaluate(() => {
    const observer = new MutationObserver(() => {
      const late = document.querySelector("article + article .primary");
      if (late) observer.disconnect();
      late?.click();
    });
    observer.observe(document.body, { childList: true, subtree: true });
  });
  await host.send("older", "go", "go");
  await user.sees("Delete everything?");
  await tap();
  await user.sees("You answered with Yes.", user.card("Ship the lamp?"));
  await tap();
  assert.deepEqual([await payloads(host, "older"), await payloads(host, "newer")], [["go"], [true]]);
});

scenario("an answer that loses the race is refused, and its draft is kept", async (host, user, join) => {
  await host.start("order", asking("First?", "Second?"));
  const colleague = await join();
  for (const person of [user, colleague]) await person.open("#/inbox");
  await user.page.getByText("Another answer").click();
  const draft = user.card("First?").getByLabel("Answer", { exact: true });
  await draft.fill("Only half");
  await user.losesRace("**/events", () => colleague.clicks("Yes").then(() => colleague.sees("You answered")));
  await user.clicks("Send");
  await user.sees("Your answer (the text “Only half”) was not taken. Someone answered Yes at");
  await user.sees("Second?");
  assert.equal(await draft.inputValue(), "Only half");
  assert.deepEqual(await payloads(host, "order"), [true]);
});

scenario("an answer does not reach a later run with the same id", async (host, user) => {
  await host.start("order", asking("Refund 5 EUR?"));
  await user.open("#/inbox");
  await user.losesRace("**/events", async () => {
    await host.call("POST", "runs/order/cancel", { force: true });
    await host.call("DELETE", "runs/order");
    await host.start("order", asking("Refund 5000 EUR?"));
    await user.sees("Refund 5000 EUR?");
  });
  await user.clicks("Yes");
  await user.sees("was not taken. The run has been deleted.", user.card("Refund 5 EUR?"));
  assert.deepEqual(await payloads(host, "order"), []);
});

scenario("an answer whose reply is lost is not said to be someone else's", async (host, user) => {
  await host.start("order", asking("Ship it?"));
  await user.open("#/inbox");
  await user.page.route("**/events", (route) => route.fetch().then(() => route.abort()));
  await user.clicks("Yes");
  await user.sees("perhaps by your answer. Someone answered Yes");
});

scenario("a question that is pushed off a full page stays open", async (host, user) => {
  await host.start("older", [wait("go"), ...asking("Pushing in?")]);
  for (let number = 1; number <= 50; number++) await host.start(`run-${number}`, asking(`Number ${number}?`));
  await user.open("#/inbox");
  await user.sees("Number 50?");
  await host.send("older", "go", 0);
  await user.sees("Pushing in?");
  await user.sees("More questions follow");
  await user.clicks("Yes", user.card("Number 50?"));
  assert.equal((await host.settled("run-50")).status, "completed");
});

scenario("a paused run's question closes, names its wait, and the inbox shows its filter", async (host, user) => {
  const ops = ["legal", "finance"].map((name) => wait("ok", { name, prompt: "Approve?" }));
  await host.start("order", [{ op: "all", ops }]);
  await user.open("#/run?id=order");
  await user.sees("· finance");
  await user.clicks("Pause");
  await user.sees("Paused.", "State");
  await user.clicks("Yes", user.card("· legal"));
  await user.sees("You answered");
  await user.page.reload();
  await user.sees("· finance");
  assert.equal(await user.page.getByRole("article").count(), 1);
  await user.open("#/inbox?handler=other");
  await user.sees("No open question matches.");
  await user.follows("Remove the filter handler: other");
  await user.sees("· finance");
});

scenario("an event keeps the type and the wait that its dialog opened with", async (host, user, join) => {
  await host.start("order", [wait("ok", { name: "first" }), wait("ok", { name: "second" }), wait("other")]);
  const colleague = await join();
  for (const person of [user, colleague]) {
    await person.open("#/run?id=order");
    await person.sees("Waiting for an event");
    await person.clicks("Send an event");
  }
  await user.page.getByLabel("Payload").fill('"mine"');
  await colleague.enters("Type", " ok ");
  await user.sees("The run has moved on", user.dialog);
  await user.clicks("Send", user.dialog);
  await user.sees("That wait is over", user.dialog);
  await host.send("order", "ok", "second");
  await user.sees("type “other”", user.dialog);
  await user.page.getByLabel("send it only while").uncheck();
  await user.clicks("Send", user.dialog);
  await user.sees("3 events, 1 unread", "Mailbox");
  const { items } = await host.call("GET", "runs/order/events");
  assert.deepEqual(
    items.map(({ type, payload }) => `${type} ${payload}`),
    ["ok null", "ok second", "ok mine"],
  );
});

scenario("a run's page offers nothing in the place of a question that is still loading", async (host, user) => {
  await host.start("order", [
    { op: "all", ops: [...asking("Ship it?"), step("pay", { fail: 1, attempts: 1, on_exhausted: "block" })] },
  ]);
  await host.settled("order");
  let offered;
  await user.losesRace("**/inbox?run=*", async () => {
    for (const _ of [1, 2]) await user.page.waitForResponse("**/runs/order");
    offered = await user.page.locator("main button").count();
  });
  await user.open("#/run?id=order");
  for (const text of ["Ship it?", "Try again"]) await user.sees(text);
  assert.equal(offered, 0);
});

scenario("the reply to a closed dialog leaves the page and its draft alone", async (host, user) => {
  await host.start("order", asking("Why?"));
  await user.open("#/runs");
  await user.clicks("Start a run");
  await user.losesRace("**/v1/runs", () => user.page.getByText("Another answer").waitFor());
  await user.enters("Id", "slow");
  await user.clicks("Close");
  await user.page.getByRole("link", { name: "Inbox" }).click();
  await user.sees("The host has done what you asked in “Start a run in “default””.");
  await user.clicks("Dismiss");
  await user.isAt("Inbox");
});

scenario(
  "a typed no is not sent without a warning, and a closed question names who answered it",
  async (host, user) => {
    await host.start("order", asking("Refund it?", "Ship it?"));
    const [mine, theirs] = ["ann", "bob"].map((name) => host.command("token", "create", name, "--role", "send"));
    host.token = theirs;
    await user.open("#/inbox");
    await user.enters("Token", mine);
    await user.page.getByText("Another answer").click();
    await user.page.getByLabel("Answer", { exact: true }).fill("No, it is too much");
    await user.clicks("Send");
    await user.sees("To decline, press No.");
    assert.deepEqual(await payloads(host, "order"), []);
    await user.clicks("Send");
    await user.sees("You answered with the text “No, it is too much”.");
    await user.sees("Ship it?");
    await host.send("order", "ok", true);
    await user.sees("bob answered Yes at", user.card("Ship it?"));
  },
);
