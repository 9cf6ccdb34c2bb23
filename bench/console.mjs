// How long each page of the console takes to open among a million runs, and what an open overview costs the host.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "../console/tests/browser.mjs";
import { Host } from "../tests/support/host.mjs";

const STEPS = 10_000;
const ROUNDS = 5;
const CLIENTS = 64;
const LOAD_MS = 15_000;
const IDLE_MS = 240_000;
const TICK_MS = 10;

/** The runs of `search.py`, which span 30 days. */
const FILL = `
import sqlite3, sys, time, search
sqlite3.connect(sys.argv[1]).executescript(f"PRAGMA cache_size = -500000; BEGIN; {search.fill(int(time.time() * 1000))} COMMIT;")`;

/** Each page is open once it has all of these texts. */
const PAGES = [
  ["the overview", "#/", "Counted at", "http-500"],
  ["the overview of 7 days", "#/?range=7d", "Counted at", "http-500"],
  ["the overview of 30 days", "#/?range=30d", "Counted at", "http-500"],
  ["the list", "#/runs", "Completed in"],
  ["the list, with its count", "#/runs", "runs in all"],
  ["a search", "#/runs?status=failed&label=region%3Deu", "runs in all"],
  ["a run", "#/run?id=short", "3 operations"],
  ["a long run", "#/run?id=long", "10,000 operations"],
  ["the inbox", "#/inbox", "Nothing is waiting"],
  ["handlers", "#/handlers", "Open runs"],
  ["schedules", "#/schedules", "None yet"],
  ["queues", "#/queues", "Oldest task"],
  ["throttles", "#/throttles", "None yet"],
  ["relays", "#/relays", "No relays"],
];

const host = await new Host().serve();
const browser = await launch();

/** Gives the page, and the time from the start of the navigation to the first frame that has the texts. */
async function open(place, texts) {
  const page = await browser.newPage();
  await page.goto(`${host.url}/${place}`, { waitUntil: "commit" });
  const hasAll = (texts) => texts.every((text) => document.body?.textContent.includes(text)) && performance.now();
  return [page, await (await page.waitForFunction(hasAll, texts)).jsonValue()];
}

function hostCpuMs() {
  const fields = fs.readFileSync(`/proc/${host.process.pid}/stat`, "utf8").split(" ");
  return (Number(fields[13]) + Number(fields[14])) * TICK_MS;
}

async function idleShare() {
  const before = hostCpuMs();
  await sleep(IDLE_MS);
  return `${((100 * (hostCpuMs() - before)) / IDLE_MS).toFixed(2)}% of a core`;
}

async function runsPerSecond() {
  const end = Date.now() + LOAD_MS;
  let runs = 0;
  const client = async () => {
    for (; Date.now() < end; runs++) await host.call("POST", "runs?wait=1m", { handler: "steps", input: 3 });
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
  return Math.round((1000 * runs) / LOAD_MS);
}

const listed = (figures) =>
  figures
    .toSorted((left, right) => left - right)
    .map(Math.round)
    .join(", ");

try {
  host.deploy("steps", "bench-steps-rust", "--edition", process.env.EDITION ?? "2");
  await host.call("POST", "runs?wait=1m", { handler: "steps", input: 0 });
  await host.kill();
  execFileSync("python3", ["-c", FILL, `${host.folder}/.stepwell/stepwell.db`], { cwd: "bench" });
  await host.serve();
  await host.call("POST", "runs?wait=1m", { handler: "steps", id: "short", input: 3 });
  await host.call("POST", "runs?wait=1m", { handler: "steps", id: "long", input: STEPS });
  for (const [name, place, ...texts] of PAGES) {
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      const [page, time] = await open(place, texts);
      times.push(time);
      await page.close();
      // A count that the page has asked for would slow the next round.
      await sleep(1000);
    }
    console.log(`${name}: ${listed(times)} ms`);
  }

  console.log(`an idle host: ${await idleShare()}`);
  const [overview] = await open("#/?range=30d", ["Counted at"]);
  console.log(`an idle host, with the overview of 30 days open: ${await idleShare()}`);
  await overview.close();

  const rates = { alone: [], watched: [] };
  for (let round = 0; round < ROUNDS; round++) {
    rates.alone.push(await runsPerSecond());
    const [page] = await open("#/", ["Counted at"]);
    rates.watched.push(await runsPerSecond());
    await page.close();
  }
  console.log(`runs a second: ${listed(rates.alone)}; with the overview open: ${listed(rates.watched)}`);
} finally {
  await browser.close();
  await host.close();
}
