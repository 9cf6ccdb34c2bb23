// Fills a host with a made-up shop, so that every page of the console has something to show.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";

export const PAGES = [
  ["overview", "#/", "Failures by cause"],
  ["runs", "#/runs", "in all"],
  ["run", "#/run?id=order-1042", "Ship two lamps to Oslo?"],
  ["failed", "#/run?id=order-1040", "The cause is"],
  ["blocked", "#/run?id=order-1041", "The cause is"],
  ["inbox", "#/inbox", "Refund 5 EUR?"],
  ["handlers", "#/handlers", "v2"],
  ["schedules", "#/schedules", "Europe/Oslo"],
  ["queues", "#/queues", "no worker"],
  ["throttles", "#/throttles", "25 every 1 s"],
  ["relays", "#/relays", "has set aside 1"],
];

const step = (name, work_ms, more) => ({ op: "step", name, value: name, work_ms, ...more });
const failing = (name, more) => step(name, 20, { fail: 9, attempts: 2, delay_ms: 30, ...more });

const QUEUES = ["database", "email", "payments"];
const ORDER = [
  step("validate", 30),
  { op: "state", key: "stage", value: "packing" },
  {
    op: "all",
    ops: [step("reserve stock", 160), step("charge card", 70, { fail: 1, delay_ms: 60, throttle: "stripe" })],
  },
  { op: "call", task: "write order", queue: "database", input: { item: "lamp" } },
  { op: "put-blob", name: "invoice", type: "text/csv", text: "item,cents\nlamp,4200\n" },
  step("draft a note", 90, { emit: ["Thank you ", "for your order."], usage: { tokens: 412 } }),
  { op: "print", text: "the parcel is packed" },
  { op: "wait", name: "approval", type: "approval", prompt: { question: "Ship two lamps to Oslo?", cents: 8400 } },
];

/** Moves the ended runs back over a day, with more of them in the daytime and an outage in the night. */
const SPREAD = `
  WITH ages AS (SELECT key, CASE status WHEN 'failed' THEN 9 * 3600000 + (key >> 20) * 7919 % 5400000
                ELSE CAST(86400000 * (n - 0.11 * sin(6.283 * n)) AS integer) END AS age, n
                FROM (SELECT key, status, row_number() OVER (ORDER BY key DESC) * 1.0 / count(*) OVER () AS n
                      FROM runs WHERE ended AND id NOT LIKE 'order-10%'))
  UPDATE runs SET created_at = created_at - age,
                  updated_at = min(updated_at, created_at - age + (updated_at - created_at + 20)
                                               * CASE handler WHEN 'order' THEN 25 WHEN 'refund' THEN 10 ELSE 90 END)
  FROM ages WHERE ages.key = runs.key`;

export async function fillShop(host, pastRuns) {
  const receiver = createServer((_request, reply) => reply.writeHead(400).end("unknown topic")).unref();
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const deploy = (name, ...flags) =>
    host.deploy(name, "probe-rust", "--edition=2", ...QUEUES.map((queue) => `--allow-queue=${queue}`), ...flags);
  for (const name of ["order", "refund", "report"]) deploy(name);
  await host.call("PUT", "throttles/stripe", { rate: { count: 25, per_ms: 1000 }, concurrency: 10 });
  const past = (number) => {
    const handler = ["order", "order", "order", "refund", "order", "report"][number % 6];
    const ops =
      number % 23 === 0
        ? [{ op: "fail", message: "the card network did not answer" }]
        : [step("work", (number * 7) % 40)];
    return host.call("POST", "runs?wait=30s", { handler, id: `${handler}-${2000 + number}`, input: ops });
  };
  for (let first = 0; first < pastRuns; first += 20)
    await Promise.all(Array.from({ length: 20 }, (_, at) => past(first + at)));

  await host.kill();
  const script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2])";
  execFileSync("python3", ["-c", script, `${host.folder}/.stepwell/stepwell.db`, SPREAD]);
  host.addRelay("billing", receiver);
  await host.serve();

  const order = (id, input, labels) => host.start(id, input, { handler: "order", labels });
  await order(
    "order-1040",
    [step("validate", 10), { op: "call", task: "charge card", queue: "payments", on_failure: [] }],
    { shop: "bergen" },
  );
  const declined = { code: "card-declined", message: "the card has expired", retryable: false };
  await host.call("POST", `tasks/${await host.work("payments", "pay-1")}/fail`, declined);
  await order("order-1041", [step("validate", 10), failing("book a courier", { on_exhausted: "block" })], {
    shop: "oslo",
  });
  await order("order-1042", ORDER, { shop: "oslo", plan: "pro" });
  await host.work("database", "db-1", { row: 1042 });
  const refund = [
    { op: "publish", topic: "refund", payload: 5 },
    { op: "wait", name: "decision", type: "decision", prompt: "Refund 5 EUR?", timeout_ms: 86_400_000 },
  ];
  await host.start("refund-77", refund, { handler: "refund" });
  await host.start("report-9", [{ op: "call", task: "send digest", queue: "email" }], { handler: "report" });
  await host.call("PUT", "schedules/morning", { handler: "report", cron: "0 8 * * MON-FRI", time_zone: "Europe/Oslo" });
  deploy("order", "--config", "currency=NOK");
}
