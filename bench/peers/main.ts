/** Measures each named system with the same workloads, in turns, and prints the medians. Start it with `bench/run`. */

import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { chart } from "./chart.ts";
import { Site, until } from "./site.ts";
import { bridged, SYSTEMS, type System } from "./systems.ts";
import { CLIENTS, type Figures, load, now, percentile, startMock, steps, WORKLOADS } from "./workloads.ts";

const HUNG_S = 180;

const { values: options, positionals: names } = parseArgs({
  allowPositionals: true,
  options: {
    seconds: { type: "string", default: "10" },
    rounds: { type: "string", default: "3" },
    only: { type: "string", default: Object.keys(WORKLOADS).join() },
    chart: { type: "string" },
    help: { type: "boolean" },
  },
});
const [seconds, rounds, only] = [Number(options.seconds), Number(options.rounds), options.only.split(",")];
const isKnown = names.every((name) => name in SYSTEMS) && only.every((name) => name in WORKLOADS);
if (options.help || names.length === 0 || !isKnown || !(seconds > 0 && rounds >= 1)) {
  const flags = `[--seconds 10] [--rounds 3] [--only ${Object.keys(WORKLOADS)}] [--chart FILE.svg]`;
  console.error(`usage: bench/run peers ${flags} ${Object.keys(SYSTEMS).join("|")}...`);
  process.exit(options.help ? 0 : 2);
}

let current: Site | undefined;

function fail(error: unknown): never {
  console.error(current?.log(), "\nFAILED:", error);
  current?.close();
  process.exit(1);
}

async function onFreshSite<T>(name: string, work: (site: Site) => Promise<T>): Promise<T> {
  const watchdog = setTimeout(fail, 1000 * (HUNG_S + 8 * seconds), `${name} hangs`);
  current = new Site(name);
  const result = await work(current);
  current.close();
  // A killed process's listening sockets can outlive it for a moment. Only the mock's may remain.
  await until(async () => fs.readFileSync("/proc/net/tcp", "utf8").match(/ 0A /g)?.length === 1);
  clearTimeout(watchdog);
  return result;
}

async function measure(site: Site, name: string, chosen: string[]): Promise<Figures> {
  const began = now();
  const system = (await SYSTEMS[name]?.(site)) as System;
  await steps(system);
  const ready = now() - began;
  await sleep(1000);
  const figures = { ready_s: ready, idle_mib: site.mib() };
  for (const [workload, run] of Object.entries(WORKLOADS)) {
    if (chosen.includes(workload)) Object.assign(figures, await run(system, seconds, site));
  }
  console.error(
    name,
    JSON.stringify(figures, (_, value) => (typeof value === "number" ? round(value) : value)),
  );
  return figures;
}

async function ceiling(site: Site): Promise<number> {
  const system = await bridged(site, process.execPath, ["trivial.mjs", "7101"], 7101);
  await load(CLIENTS, 0.5, () => steps(system));
  return (await load(CLIENTS, 1, () => steps(system))).rate;
}

function round(value: number): number {
  return Number(value.toPrecision(3));
}

function medians(samples: Figures[]): Figures {
  const metrics = new Set(samples.flatMap(Object.keys));
  const median = (metric: string): number =>
    percentile(
      samples.flatMap((figures) => figures[metric] ?? []),
      0.5,
    );
  return Object.fromEntries([...metrics].map((metric) => [metric, round(median(metric))]));
}

for (const event of ["uncaughtException", "SIGINT", "SIGTERM", "SIGHUP"]) process.on(event, fail);
startMock();
console.log(`The load generator's ceiling: ${round(await onFreshSite("trivial", ceiling))} requests/s\n`);
// `parked` gets a start of its own, or it would reuse the memory that the other workloads freed.
const starts = Map.groupBy(only, (workload) => workload === "parked");
const samples = new Map(names.map((name) => [name, [] as Figures[]]));
for (let turn = 0; turn < rounds; turn++) {
  for (const [name, taken] of samples) {
    for (const chosen of starts.values()) taken.push(await onFreshSite(name, (site) => measure(site, name, chosen)));
  }
}

const results = new Map([...samples].map(([name, taken]) => [name, medians(taken)]));
const columns = [...results.values()];
const metrics = [...new Set(columns.flatMap(Object.keys))];
const rows = metrics.map((metric) => [metric, ...columns.map((figures) => figures[metric])]);
if (options.chart) fs.writeFileSync(options.chart, chart(results));
const table = [["", ...results.keys()], ["---", ...columns.map(() => "--:")], ...rows].map(
  (row) => `| ${row.join(" | ")} |\n`,
);
process.stdout.write(table.join(""), () => process.exit(0));
