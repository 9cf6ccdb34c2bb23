// examples/invoice, with its worker, the real `pg` and a real PostgreSQL. scripts/check-clients runs this.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import { Host } from "../../tests/support/host.mjs";
import { Client, gate, node, proxy } from "./support.mjs";

const ORDER = { customer: "Ada", item: "lamp", cents: 4200 };

test("an invoice is written once, although its worker is killed between the write and the answer", async (t) => {
  const postgres = spawn("scripts/postgres", { stdio: ["pipe", "pipe", "inherit"] });
  const started = once(postgres.stdout, "data");
  let db;
  t.after(async () => {
    await db?.end();
    postgres.stdin.end();
  });
  const folder = `${process.env.INSTALLED}/invoice`;
  fs.cpSync("examples/invoice/worker", folder, { recursive: true, filter: (path) => !path.endsWith("node_modules") });
  execFileSync("npm", ["ci", "--silent", "--no-audit", "--no-fund", "--prefer-offline"], { cwd: folder });
  const DATABASE_URL = `${String(await started).trim()}/postgres`;
  db = new (createRequire(`${folder}/`)("pg").Pool)({ connectionString: DATABASE_URL });
  const rows = async () => (await db.query("SELECT number, customer, item, cents, status FROM invoices")).rows;

  const host = await new Host().serve();
  t.after(() => host.close());
  host.deploy("invoice", "invoice", "--allow-queue", "backend");
  const client = new Client({ url: host.url });
  await client.start("invoice", ORDER, { id: "order-1" });

  const answering = gate();
  const swallow = ({ path }, pass) => (/complete|answers/.test(path) ? answering.open() : pass());
  const startWorker = (STEPWELL_URL) => node(t, ["invoice/worker.mjs"], { STEPWELL_URL, DATABASE_URL });
  const first = startWorker((await proxy(t, host, swallow)).url);
  await answering;
  first.kill("SIGKILL");
  assert.deepEqual(await rows(), [{ number: 1, ...ORDER, status: "open" }]);

  const second = startWorker(host.url);
  await client.send("order-1", "paid");
  assert.deepEqual((await client.wait("order-1")).output, { number: 1, status: "paid" });
  assert.deepEqual(await rows(), [{ number: 1, ...ORDER, status: "paid" }]);
  const answers = [];
  for await (const { kind, error } of client.watch("order-1")) if (kind === "call.answered") answers.push(error?.code);
  assert.deepEqual(answers, ["interrupted", undefined, undefined]);

  await client.start("invoice", { ...ORDER, cents: -1 }, { id: "order-2" });
  const { status, error } = await client.wait("order-2");
  assert.deepEqual([status, error.code], ["failed", "invalid-order"]);

  second.kill("SIGTERM");
  assert.deepEqual(await once(second, "exit"), [0, null]);
});
