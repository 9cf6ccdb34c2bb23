// What the tests of the examples' pages share: a host with the examples deployed, and a browser.

import assert from "node:assert/strict";
import { resolve } from "node:path";
import { after, test } from "node:test";
import { Host } from "../../tests/support/host.mjs";
import { launch } from "./browser.mjs";

const browser = await launch();
after(() => browser.close());

export class ExampleHost extends Host {
  deployExample(name, ...flags) {
    const manifest = resolve(`examples/${name}/handler.toml`);
    this.command("deploy", resolve(`target/handlers/${name}.wasm`), "--manifest", manifest, ...flags);
  }

  async setSecret(name, secret) {
    const reply = await fetch(`${this.url}/v1/secrets/${name}`, { method: "PUT", body: JSON.stringify(secret) });
    assert.equal(reply.status, 204, await reply.text());
  }

  async runIds() {
    return (await this.call("GET", "runs")).items.map(({ id }) => id);
  }
}

/** Any exception in a page, or request to elsewhere, fails the test. */
export function pageTest(name, body) {
  test(name, async (t) => {
    const host = await new ExampleHost().serve();
    const context = await browser.newContext();
    const faults = [];
    context.on("weberror", (fault) => faults.push(fault.error().message));
    context.on("request", (request) => request.url().startsWith(host.url) || faults.push(request.url()));
    try {
      await body(t, host, await context.newPage());
      assert.deepEqual(faults, []);
    } finally {
      await context.close();
      await host.close();
    }
  });
}
