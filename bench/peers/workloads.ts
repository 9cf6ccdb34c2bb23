/** What each system is asked to do. Every result is checked. */

import { deepStrictEqual, strictEqual } from "node:assert";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { agent, answer, order } from "./real-work.ts";
import type { Site } from "./site.ts";
import type { System } from "./systems.ts";

export type Figures = Record<string, number>;
type Job = () => Promise<unknown>;
type Workload = (system: System, seconds: number, site: Site) => Promise<Figures>;

export const CLIENTS = 64;
const PARKED_RUNS = 5000;
const MOCK_PORT = 7100;

let mockCalls = 0;
let parkedRuns = 0;

/** At `/add` it answers a number with the next one. Its other paths are a shop and a model. */
export function startMock(): void {
  const server = http.createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const parts: Buffer[] = [];
    request.on("data", (part) => parts.push(part));
    request.on("end", () => {
      mockCalls++;
      const [path, body] = [String(request.url), parts.join("")];
      if (path === "/add") response.end(String(Number(body) + 1));
      else response.setHeader("content-type", "application/json").end(JSON.stringify(answer(path, body)));
    });
  });
  server.listen(MOCK_PORT, "127.0.0.1", 4096);
}

export const now = (): number => performance.now() / 1000;

export function percentile(values: number[], share: number): number {
  return values.toSorted((left, right) => left - right)[Math.ceil(values.length * share) - 1] ?? Number.NaN;
}

/** Keeps `clients` calls in flight for `seconds`, or for `limit` calls, and lets the last ones end. */
export async function load(
  clients: number,
  seconds: number,
  job: Job,
  limit = Infinity,
): Promise<{ count: number; rate: number }> {
  const began = now();
  let count = 0;
  const client = async (): Promise<void> => {
    while (count < limit && now() - began < seconds) {
      count++;
      await job();
    }
  };
  await Promise.all(Array.from({ length: clients }, client));
  return { count, rate: count / (now() - began) };
}

async function warmUp(clients: number, seconds: number, job: Job): Promise<void> {
  await job();
  await load(clients, Math.max(1, seconds / 3), job);
}

async function timed(job: Job): Promise<number> {
  const began = now();
  await job();
  return now() - began;
}

async function percentiles(name: string, seconds: number, sample: () => Promise<number>): Promise<Figures> {
  const times: number[] = [];
  await warmUp(1, seconds, sample);
  await load(1, seconds, async () => times.push(1000 * (await sample())));
  return { [`${name}_p50_ms`]: percentile(times, 0.5), [`${name}_p99_ms`]: percentile(times, 0.99) };
}

export async function steps(system: System, count = 3): Promise<void> {
  strictEqual(await system.steps(count), count);
}

async function park(system: System): Promise<string> {
  const id = `parked-${parkedRuns++}`;
  await system.park(id);
  return id;
}

async function wake(system: System, id: string): Promise<number> {
  const payload = { for: id };
  const ended = system.result(id).then((output) => ({ output, at: now() }));
  // The request for the result is in place before the clock starts.
  await sleep(20);
  const sent = now();
  const [{ output, at }] = await Promise.all([ended, system.send(id, payload)]);
  deepStrictEqual(output, payload);
  return at - sent;
}

/** The time of one run alone, and then the rate of many. `calls` is how many requests a run makes. */
function realWork(name: string, run: (system: System, url: string) => Promise<void>, calls: number): Workload {
  return async (system, seconds): Promise<Figures> => {
    if (!system.work) return {};
    const job = (): Promise<void> => run(system, `http://127.0.0.1:${MOCK_PORT}`);
    await warmUp(CLIENTS, 3 * seconds, job);
    const times = await percentiles(name, seconds, () => timed(job));
    mockCalls = 0;
    const { count, rate } = await load(CLIENTS, 2 * seconds, job);
    strictEqual(mockCalls, calls * count);
    return { ...times, [`${name}_per_s`]: rate };
  };
}

export const WORKLOADS: Record<string, Workload> = {
  latency: (system, seconds) => percentiles("latency", seconds, () => timed(() => steps(system))),
  wake: (system, seconds) => percentiles("wake", seconds, async () => wake(system, await park(system))),
  async long(system) {
    await steps(system, 100);
    return { long_s: await timed(() => steps(system, 1000)) };
  },
  async throughput(system, seconds) {
    await warmUp(CLIENTS, seconds, () => steps(system));
    return { throughput_per_s: (await load(CLIENTS, seconds, () => steps(system))).rate };
  },
  async effects(system, seconds) {
    const job = async (): Promise<void> =>
      deepStrictEqual(await system.effects(`http://127.0.0.1:${MOCK_PORT}/add`), ["2", "3", "4"]);
    await warmUp(CLIENTS, seconds, job);
    mockCalls = 0;
    const { count, rate } = await load(CLIENTS, seconds, job);
    strictEqual(mockCalls, 3 * count);
    return { effects_per_s: rate };
  },
  order: realWork("order", order, 3),
  agent: realWork("agent", agent, 20),
  async calls(system, seconds): Promise<Figures> {
    if (!system.calls) return {};
    const job = async (): Promise<void> => deepStrictEqual(await system.calls?.("add", [1, 2, 3]), [2, 3, 4]);
    await warmUp(CLIENTS, seconds, job);
    return { calls_per_s: (await load(CLIENTS, seconds, job)).rate };
  },
  /** From asking for a run that begins with a call, to the worker's function. */
  async dispatch(system, seconds) {
    if (!system.calls) return {};
    return percentiles("dispatch", seconds, async () => {
      await sleep(20);
      const asked = Number(process.hrtime.bigint()) / 1e9;
      const [reached] = (await system.calls?.("clock", [null])) ?? [];
      return Number(reached) - asked;
    });
  },
  async parked(system, seconds, site) {
    await load(16, Infinity, async () => wake(system, await park(system)), 64);
    await sleep(1000);
    const [before, beforePss, ids] = [site.mib(), site.proportionalMib(), [] as string[]];
    await load(16, 3 * seconds, async () => ids.push(await park(system)), PARKED_RUNS);
    await sleep(1000);
    const growth = site.mib() - before;
    const growthPss = site.proportionalMib() - beforePss;
    for (const id of new Set([ids[0], ids[ids.length >> 1], ids.at(-1)])) await wake(system, String(id));
    return {
      parked_mib_per_1000: (1000 * growth) / ids.length,
      parked_pss_mib_per_1000: (1000 * growthPss) / ids.length,
    };
  },
};
