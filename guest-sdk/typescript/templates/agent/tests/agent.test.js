// `npm test` runs these on the real engine, in virtual time. For vitest, import `test` from there.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { Failure, withHost } from "@stepwell/testing";

// These tests use the canned model, also once handler.toml names a real one.
const config = { model: "" };
const key = "0123456789abcdef0123456789abcdef";
const question = { id: "1".repeat(32), question: "Will it rain in Oslo?" };

/** Sends what the page sends, and gives the chat time to answer. */
async function post(host, fields) {
  const reply = await host.webhook({ body: new URLSearchParams({ key, ...fields }) });
  await host.skip("1m");
  return reply.json();
}

const chatOf = (host) => host.run(`chat-${createHash("sha256").update(key).digest("hex")}`);

test("a trip is booked once it is approved, wherever the host crashes", () =>
  withHost(
    async (host) => {
      const run = await host.start("Book a trip to Rome");
      await host.skip("2d");
      const [approval] = await run.waits();
      assert.equal(approval.prompt, "Book a trip to Rome?");
      await run.send(approval.type, true);
      assert.equal(await run.output(), "Your trip to Rome is booked.");
    },
    { config, crashes: true },
  ));

test("the answer has the tool's result, and is streamed", () =>
  withHost(
    async (host) => {
      host.stubStep("forecast", () => "It is snowing.");
      const run = await host.start("Will it rain in Oslo?");
      assert.equal(await run.output(), "It is snowing.");
      assert.deepEqual(await run.chunks(), ["It", " is", " snowing."]);
    },
    { config },
  ));

test("the page's question is answered once, even if it is sent twice", () =>
  withHost(
    async (host) => {
      await post(host, question);
      await post(host, question);
      const { state } = await post(host);
      assert.deepEqual(Object.keys(state), ["model-1"]);
      assert.equal(state["model-1"].answer, "It is sunny in Oslo.");
    },
    { config },
  ));

for (const [code, stateAfterResume] of [
  ["invalid-option", { answer: "It is snowing." }],
  ["http-denied", { error: "The agent could not answer (http-denied)." }],
]) {
  test(`the mistake ${code} blocks the chat until it is resumed`, () =>
    withHost(
      async (host) => {
        host.stubStep("forecast", () => {
          throw new Failure(code, "a mistake");
        });
        await post(host, question);
        const chat = chatOf(host);
        assert.equal(await chat.status(), "blocked");

        host.stubStep("forecast", () => "It is snowing.");
        await chat.resume();
        await host.skip("1m");
        assert.deepEqual((await chat.state())["model-1"], {
          number: 1,
          question: question.question,
          ...stateAfterResume,
        });
      },
      { config },
    ));
}
