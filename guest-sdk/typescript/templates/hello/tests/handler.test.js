// `npm test` runs these on the real engine, in virtual time. For vitest, import `test` from there.

import assert from "node:assert/strict";
import { test } from "node:test";
import { withHost } from "@stepwell/testing";

test("it greets by name, wherever the host crashes", () =>
  withHost(
    async (host) => {
      const run = await host.start({ name: "Ada" });
      assert.equal(await run.status(), "waiting");
      await host.skip("100ms");
      assert.equal(await run.output(), "Hello, Ada!");
    },
    { crashes: true },
  ));
