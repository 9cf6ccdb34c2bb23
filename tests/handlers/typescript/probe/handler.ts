// Does what its input says, and returns the results. `tests/README.md` lists the operations.

import { setAlarm, wait } from "stepwell:engine";
import { ensureOk, Failure, handler } from "@stepwell/sdk";
import { BLOB_STEPS } from "./blobs.ts";

const results = [];
const flags = new Map();
const woken = Promise.withResolvers();
let webhookReply = null;

export default handler(async (ctx, ops) => {
  if (ops?.method !== undefined) return serve(ctx, ops);
  for (const op of ops ?? JSON.parse(ctx.config("ops") ?? "[]")) results.push(await run(ctx, op));
  for (const op of JSON.parse(ctx.config("more") ?? "[]")) results.push(await run(ctx, op));
  return results;
});

async function serve(ctx, request) {
  for (const op of JSON.parse(request.query?.ops ?? ctx.config("ops") ?? "[]")) results.push(await run(ctx, op));
  return webhookReply ? webhookReply.value : { status: 200, body: { request, results } };
}

/** Only `fail` throws. Every other failure is a result. */
async function run(ctx, op) {
  switch (op.op) {
    case "fail":
      throw new Failure("failed", op.message ?? "the probe was told to fail");
    case "all":
      return Promise.all(op.ops.map((op) => run(ctx, op)));
    case "race":
      return ctx.race(op.ops.map((op) => (ctx) => run(ctx, op)));
    case "map":
      return ctx.map(op.ops, op.limit, (op) => run(ctx, op));
    case "patched": {
      const results = [ctx.patched(op.name ?? op.op)];
      for (const inner of (results[0] ? op.ops : op.else) ?? []) results.push(await run(ctx, inner));
      return results;
    }
    case "repeat": {
      const rounds = [];
      for (let round = 0; round < op.times; round++) for (const inner of op.ops) rounds.push(await run(ctx, inner));
      return rounds;
    }
  }
  try {
    return (await single(ctx, op)) ?? null;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (op.on_failure) {
      for (const inner of op.on_failure) await run(ctx, inner);
      throw error;
    }
    return { error: error.code, message: error.message };
  }
}

async function single(ctx, op) {
  const { name = op.op, timeout_ms: timeout } = op;
  switch (op.op) {
    case "step":
    case "echo": {
      const value = op.op === "echo" ? [...results] : op.value;
      return ctx.step(name, (attempt) => body(ctx, op, value, attempt), stepOptions(op));
    }
    case "call":
      return ctx.call(op.task, orLast(op.input), { ...stepOptions(op), queue: op.queue, heartbeat: op.heartbeat_ms });
    case "put-blob":
    case "get-blob":
    case "send-blob": {
      const blob = orLast(op.blob);
      return ctx.step(name, (attempt) => BLOB_STEPS[op.op](attempt, op, blob), stepOptions(op));
    }
    case "fetch":
      return (await fetch(op.url)).text();
    case "wait": {
      const event = await ctx.waitForEvent(op.type, { name, timeout, prompt: op.prompt });
      return event && { payload: event.payload };
    }
    case "take":
      return (await ctx.takeEvents(op.type, { name, limit: op.limit })).map((event) => event.payload);
    case "sleep":
      return ctx.sleep(name, op.ms);
    case "publish":
      return ctx.publish(op.topic, op.payload);
    case "status":
      return ctx.reportStatus(op.message);
    case "label":
      return ctx.setLabel(op.label, op.value);
    case "progress":
      return ctx.reportProgress(name, op.current, op.total);
    case "usage":
      return reportUsage(ctx, op);
    case "child":
    case "start-child": {
      const { id, detached, budget, concurrency_key: concurrencyKey, concurrency_limit: concurrencyLimit } = op;
      const options = { name, id, detached, budget, concurrencyKey, concurrencyLimit, priority: op.priority };
      return ctx[op.op === "child" ? "child" : "startChild"](op.handler, op.input, options);
    }
    case "await-child":
      return ctx.awaitChild(op.run, { name });
    case "cancel-child":
      return ctx.cancelChild(op.run, { name });
    case "send":
      return ctx.sendEvent(op.run, op.type, op.payload, { name, start: op.start, idempotencyKey: op.idempotency_key });
    case "ask":
      return ctx.ask(op.run, op.type, op.payload, {
        name,
        start: op.start,
        idempotencyKey: op.idempotency_key,
        timeout,
      });
    case "on_ask":
      return ctx.onAsk(op.type, answerer(ctx, op));
    case "woken":
      return woken.promise;
    case "finish_asks":
      return ctx.finishAsks();
    case "state":
      return ctx.setState(op.key, op.value);
    case "get_state":
      return ctx.getState(op.run, { name });
    case "link":
      return ctx.createLink(op.run, { name, ttl: op.ttl_ms });
    case "reply":
      webhookReply = { value: op.value };
      return null;
    case "hook":
      return ctx.createHook(op.type, { name, keyHeader: op.key_header, once: op.once });
    case "continue":
      return ctx.continueAsNew(op.ops, { latestVersion: op.latest_version });
    case "id":
      return ctx.info().id;
    case "parent":
      return ctx.info().parent;
    case "entropy":
      return { now: Date.now(), random: Math.random() };
    case "note":
      results.push(`${name} ${Date.now()} ${crypto.randomUUID()} ${Math.random()}`);
      return console.log(results.at(-1));
    case "uuid":
      return crypto.randomUUID();
    case "draws":
      return draws();
    case "clocks":
      return [new Date().toISOString(), Math.round(performance.now())];
    case "print":
      return console.log(op.text);
    case "set-flag":
      return flag(op.flag).resolve();
    case "await-flag":
      return flag(op.flag).promise;
    case "churn":
      return churn();
    case "spin":
      return spin();
    case "alloc":
      return alloc();
    case "trap":
      return trap();
    default:
      throw new Failure("unknown-op", `there is no operation "${op.op}"`);
  }
}

function answerer(ctx, op) {
  let count = 0;
  return async (payload) => {
    count++;
    const results = [];
    for (const inner of payload?.ops ?? op.ops ?? []) results.push(await run(ctx, inner));
    if (op.wake) woken.resolve();
    if (op.bug) throw new Error("the answer was told to throw");
    const refusal = payload?.refuse ?? op.refuse;
    if (refusal) throw new Failure(refusal, "refused");
    return { payload, count, results };
  };
}

function stepOptions(op) {
  const { attempts, delay_ms: delay, backoff, timeout_ms: timeout, on_exhausted: onExhausted, fingerprint } = op;
  const { interrupt_on: interruptOn, throttle, throttle_key: throttleKey } = op;
  return { attempts, delay, backoff, timeout, onExhausted, fingerprint, interruptOn, throttle, throttleKey };
}

function orLast(value) {
  return value === "$last" ? results.at(-1) : value;
}

async function body(ctx, op, given, attempt) {
  if (op.clean_up) attempt.signal.addEventListener("abort", () => cleanUp(ctx, op));
  for (const first of op.first ?? []) await run(ctx, first);
  reportUsage(attempt, op);
  for (const chunk of op.emit ?? []) attempt.emit(chunk);
  if (op.work_ms) await new Promise((resolve) => setTimeout(resolve, op.work_ms));
  let value = op.size === undefined ? given : "x".repeat(op.size);
  if (op.url) {
    const headers = { "content-type": "application/json", "idempotency-key": attempt.key, ...op.headers };
    const response = await fetch(op.url, { method: "POST", headers, body: JSON.stringify(value ?? null) });
    await ensureOk(response).catch((error) => {
      throw new Failure(error.code, error.message, { retryable: true, retryAfter: error.retryAfter });
    });
    value = await response.text();
  }
  if (op.secret) value = attempt.secret(op.secret).length;
  if (attempt.number <= op.fail) {
    throw new Failure("failed", `attempt ${attempt.number} was told to fail`, { retryable: !op.permanent });
  }
  return op.do ? single(ctx, typeof op.do === "string" ? { op: op.do } : op.do) : value;
}

async function cleanUp(ctx, op) {
  const results = [];
  for (const inner of op.clean_up) results.push(await run(ctx, inner));
  console.log(JSON.stringify({ stopped: op.name ?? op.op, results }));
}

function flag(name) {
  if (!flags.has(name)) flags.set(name, Promise.withResolvers());
  return flags.get(name);
}

async function churn() {
  for (;;) await new Promise((resolve) => setImmediate(resolve));
}

/** Each of these consumes the host's random bytes in its own way. */
function draws() {
  const arrays = [new Uint8Array(5), new Uint32Array(2)].map((array) => [...crypto.getRandomValues(array)]);
  return [...arrays, Math.random()];
}

function reportUsage(reporter, op) {
  for (const [metric, amount] of Object.entries(op.usage ?? {})) reporter.reportUsage(metric, amount);
}

function spin() {
  for (;;);
}

function alloc() {
  for (const hoard = []; ; ) hoard.push(new Uint8Array(1 << 20).fill(1));
}

/** JavaScript has no trap of its own, so this polls an empty list, which WASI answers with one. */
function trap() {
  setAlarm(undefined);
  wait([], true);
}
