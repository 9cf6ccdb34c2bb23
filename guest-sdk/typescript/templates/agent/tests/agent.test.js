// `npm test` runs these on the real engine, in virtual time. For vitest, import `test` from there.

import assert from "node:assert/strict";
import { test } from "node:test";
import { withHost } from "@stepwell/testing";

// These tests use the canned model, also once handler.toml names a real one.
const config = { model: "" };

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

test("the page's question is answered in its chat", () =>
  withHost(
    async (host) => {
      const post = async (fields) => {
        const body = new URLSearchParams({ key: "0123456789abcdef0123456789abcdef", ...fields });
        return (await host.webhook({ body })).json();
      };
      await post({ question: "Will it rain in Oslo?" });
      await host.skip("1m");
      const { state } = await post();
      assert.equal(state["model-1"].answer, "It is sunny in Oslo.");
    },
    { config },
  ));
