import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import { exec, spawn } from "node:child_process";
import { channel, subscribe, tracingChannel, unsubscribe } from "node:diagnostics_channel";
import { promises as dns } from "node:dns";
import { EventEmitter } from "node:events";
import fs from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { isBuiltin } from "node:module";
import net from "node:net";
import os from "node:os";
import { performance as imported } from "node:perf_hooks";
import importedProcess from "node:process";
import timers from "node:timers";
import { setInterval as every, setTimeout as sleep } from "node:timers/promises";
import { inspect, promisify } from "node:util";
import { Worker } from "node:worker_threads";

const MISSING = "/no/such/folder/.env";
const run = promisify(exec);
class Pool extends Worker {}

/** Returns the code of the error, and what its message names. */
async function refusal(work) {
  try {
    await work();
  } catch (error) {
    return `${error.code} ${/^(.*) is not supported in a Stepwell handler: \w/.exec(error.message)?.[1]}`;
  }
}

let hasRung = false;
sleep(3_600_000, true, { ref: false }).then((value) => {
  hasRung = value;
});

export const cases = {
  "AsyncLocalStorage follows its code": async () => {
    const [storage, other] = [new AsyncLocalStorage(), new AsyncLocalStorage()];
    const after = (schedule) => new Promise((resolve) => schedule(() => resolve(storage.getStore())));
    const work = async (delay) => {
      await sleep(delay);
      const scheduled = await Promise.all([setTimeout, setImmediate, process.nextTick, queueMicrotask].map(after));
      const nested = other.run("other", () => [storage.getStore(), other.getStore()]);
      return [storage.getStore(), scheduled, nested, storage.exit(() => storage.getStore() ?? "none")];
    };
    return [await Promise.all([storage.run("a", work, 5), storage.run("b", work, 1)]), storage.getStore() ?? "none"];
  },
  "AsyncResource, snapshot, enterWith and disable": async () => {
    const storage = new AsyncLocalStorage();
    const read = () => storage.getStore() ?? "none";
    const [bound, snapshot] = storage.run("a", () => [AsyncResource.bind(read), AsyncLocalStorage.snapshot()]);
    const entered = await storage.run("b", async () => {
      await null;
      storage.enterWith("c");
      await null;
      return read();
    });
    return [storage.run("b", bound), snapshot(read), entered, storage.run("d", () => [storage.disable(), read()][1])];
  },
  "timers/promises": async () => {
    const controller = new AbortController();
    const aborted = sleep(60_000, "late", controller).catch((error) => [error.name, error.code, error.cause]);
    controller.abort("why");
    const ticks = [];
    for await (const tick of every(1, "tick")) if (ticks.push(tick) === 3) break;
    return [await sleep(1, "value"), await aborted, ticks, timers.setTimeout === setTimeout];
  },
  "process.nextTick runs ahead of promises": () =>
    new Promise((resolve) => {
      const order = [];
      setImmediate(() => {
        setImmediate(() => resolve(order));
        Promise.resolve().then(() => order.push("promise"));
        process.nextTick((...values) => order.push(values), 1, 2);
      });
    }),
  "process.env can be written": () => {
    const { env } = process;
    const state = () => [env.CASE ?? null, "CASE" in env, Object.keys(env).includes("CASE"), { ...env }.CASE ?? null];
    const before = state();
    env.CASE = 5;
    const during = [...state(), inspect(env).includes("CASE: '5'"), Object.hasOwn(env, "CASE"), `${env}`];
    delete env.CASE;
    return [before, during, state()];
  },
  "process looks like that of Node.js": () => [
    [`${process}`, process === importedProcess, process instanceof EventEmitter, global === globalThis],
    [
      process.version === `v${process.versions.node}`,
      typeof process.hrtime.bigint(),
      process.hrtime(process.hrtime()).length,
    ],
    [os.EOL, typeof os.platform(), imported === performance, isBuiltin("node:fs"), isBuiltin("zod")],
  ],
  diagnostics_channel: async () => {
    const seen = [];
    const listener = (message, name) => seen.push([name, { ...message }]);
    subscribe("case", listener);
    channel("case").publish({ a: 1 });
    const states = [channel("case").hasSubscribers, unsubscribe("case", listener), channel("case").hasSubscribers];
    const tracing = tracingChannel("case");
    tracing.subscribe({ start: listener, end: listener, asyncEnd: listener, error: listener });
    tracing.traceSync(() => 1, {});
    await tracing.tracePromise(() => Promise.reject("bad"), {}).catch(() => {});
    return [states, seen];
  },
  "every file is missing": async () => {
    const reads = [async () => fs.readFileSync(MISSING), () => readFile(MISSING), () => promisify(fs.stat)(MISSING)];
    const errors = await Promise.all(reads.map((read) => read().catch(({ code, path }) => [code, path])));
    return [fs.existsSync(MISSING), fs.statSync(MISSING, { throwIfNoEntry: false }) ?? null, errors];
  },
  "what cannot work fails by name": () =>
    Promise.all(
      [
        ...[() => run("true"), () => spawn("true"), () => new Pool(MISSING), () => createServer(), () => net.connect()],
        ...[() => new net.Socket().connect(), () => dns.lookup("localhost"), () => fs.readFileSync(MISSING)],
        ...[() => writeFile(MISSING, "").then(), () => fs.promises.rm(MISSING), () => process.chdir(MISSING)],
      ].map(refusal),
    ),
  "a top-level wait with ref: false does not fire": () => hasRung,
};

export const expected = {
  "what cannot work fails by name": [
    "ERR_UNSUPPORTED child_process.exec",
    "ERR_UNSUPPORTED child_process.spawn",
    "ERR_UNSUPPORTED worker_threads.Worker",
    "ERR_UNSUPPORTED http.createServer",
    "ERR_UNSUPPORTED net.connect",
    "ERR_UNSUPPORTED net.Socket.connect",
    "ERR_UNSUPPORTED dns/promises.lookup",
    `ENOENT fs.readFileSync("${MISSING}")`,
    "ERR_UNSUPPORTED fs/promises.writeFile",
    "ERR_UNSUPPORTED fs/promises.rm",
    "ERR_UNSUPPORTED process.chdir",
  ],
};
