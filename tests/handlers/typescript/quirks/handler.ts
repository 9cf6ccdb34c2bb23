// TypeScript's own traps, and what the probe has no word for. The input names a case.

import { ensureOk, Failure, handler } from "@stepwell/sdk";
import { racers } from "./racers.ts";

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const caught = (promise) => promise.catch((error) => `${error.code}: ${error.message}`);

/** A step keeps what the live run saw, to set beside what a replay sees. */
async function twice(ctx, seen) {
  const recorded = await ctx.step("record", () => seen);
  await ctx.waitForEvent("go");
  return { seen, recorded };
}

function explode() {
  throw new RangeError("out of range");
}

/** Makes the request that a test describes, and describes the reply. */
async function exchange({ url, read = "text", ...init }) {
  const reply = await fetch(url, init);
  if (init.redirect !== "manual") await ensureOk(reply);
  const headers = ["content-encoding", "content-length", "stepwell-extra"].filter((name) => reply.headers.has(name));
  const body = await reply[read]();
  return { status: reply.status, url: reply.url, headers, body: read === "bytes" ? [...body] : body };
}

const cases = {
  ...racers,
  async exchanges(ctx) {
    const results = [];
    for (const request of JSON.parse(ctx.config("requests"))) {
      const step = ctx.step("exchange", () => exchange(request), { attempts: 1 });
      results.push(await step.catch(({ code, message }) => ({ error: code, message })));
    }
    return results;
  },
  "request-objects": (ctx) =>
    ctx.step("requests", async () => {
      const init = { method: "POST", body: "sent", headers: new Headers({ "x-more": "kept" }), redirect: "manual" };
      const make = () => new Request(ctx.config("url"), init);
      const replies = [
        await fetch(make()),
        await fetch(new Request(make())),
        await fetch(make().clone()),
        await fetch(make(), { redirect: "follow" }),
      ];
      return [...replies.map(({ status }) => status), replies[3].redirected];
    }),
  "get-json": (ctx) => ctx.step("get", async () => (await ensureOk(fetch(ctx.config("url")))).json()),
  "unread-replies": (ctx) =>
    ctx.step(
      "post",
      async () => {
        const codes = {};
        for (let count = 0; count < 300; count++) {
          const reply = ensureOk(fetch(ctx.config("url"), { method: "POST" }));
          const code = await reply.then(() => "ok").catch((error) => error.code);
          codes[code] = (codes[code] ?? 0) + 1;
        }
        return codes;
      },
      { attempts: 1 },
    ),
  "two-stuck-bodies": (ctx) =>
    Promise.all(
      [1, 2].map(() => ctx.step("stuck", () => new Promise(() => {}), { attempts: 1 }).catch(({ code }) => code)),
    ),
  "answers-wrongly"(ctx) {
    ctx.onAsk("finish", () => ctx.finishAsks());
    ctx.onAsk("parse", BigInt);
    return ctx.waitForEvent("go");
  },
  "blank-times": (ctx) =>
    Promise.all([null, "", " ", false, []].map((time) => ctx.sleepUntil("due", time).catch(({ code }) => code))),
  "empty-to-json": (ctx) => caught(ctx.step("empty", () => ({ toJSON() {} }))),
  async "first-chunk"(ctx) {
    const read = async () => (await (await fetch(ctx.config("url"))).body.getReader().read()).value;
    const chunk = await ctx.step("read", async () => new TextDecoder().decode(await read()));
    await ctx.waitForEvent("go");
    return chunk;
  },
  info(ctx) {
    const { id, handler, namespace } = ctx.info();
    return [id, handler, namespace, ctx.config("colour"), ctx.config("missing")];
  },
  async "reads-what-a-body-wrote"(ctx) {
    const marks = [];
    await ctx.step("mark", () => marks.push(1));
    await ctx.step(marks.length ? "live" : "replayed", () => {});
    return (await ctx.waitForEvent("go")).payload;
  },
  async "left-over-wait"(ctx) {
    await Promise.race([ctx.waitForEvent("go"), ctx.sleep("timer", 0)]);
    return (await ctx.waitForEvent("go")).payload;
  },
  "leaks-a-wait": (ctx) => Promise.race([ctx.waitForEvent("go"), ctx.sleep("timer", 0)]),
  "bad-option": (ctx) => ctx.step("never", () => null, { attempts: 0 }),
  "stray-request": () => fetch("http://127.0.0.1"),
  "waits-for-nothing": () => new Promise(() => {}),
  nan: (ctx) => caught(ctx.step("nan", () => [null, [Number.NaN]])),
  "long-failure"() {
    throw new Failure("long", "é".repeat(50_000), { details: "d".repeat(50_000) });
  },
  "retry-after": (ctx) => ctx.step("call", () => Promise.reject(new Failure("busy", "later", { retryAfter: "1h" }))),
  async keys(ctx) {
    const body = ({ number, key }) => (number > 1 ? key : Promise.reject(new Failure("key", key, { retryable: true })));
    return [await ctx.step("key", body, { delay: 0 }), await ctx.step("key", body, { delay: 0 })];
  },
  async "sleep-until"(ctx) {
    await ctx.sleepUntil("past", 0);
    await ctx.sleepUntil("far", new Date("2100-01-01"));
    return Date.now() / 1000;
  },
  async kibibytes(ctx) {
    const [steps, size] = ["steps", "size"].map((key) => Number(ctx.config(key)));
    for (let step = 0; step < steps; step++) await ctx.step("fill", () => String(step).padEnd(1024 * size, "x"));
    return steps;
  },

  async order(ctx) {
    const seen = [];
    const worker = async (name, ms) => {
      for (let round = 0; round < 3; round++) {
        await ctx.step(name, () => pause(ms * round));
        seen.push(name);
        queueMicrotask(() => seen.push(`after ${name}`));
      }
    };
    await Promise.all([worker("a", 6), worker("b", 0), worker("c", 3), pause(0).then(() => seen.push("timer"))]);
    return twice(ctx, seen);
  },
  async draws(ctx) {
    const draw = () => [Math.random(), crypto.randomUUID()];
    const first = draw();
    await ctx.step("draw", draw);
    return twice(ctx, [...first, ...draw()]);
  },
  async "body-error"(ctx) {
    const error = await ctx.step("explode", explode, { attempts: 1 }).catch((error) => error);
    return twice(ctx, [error instanceof Failure, error.code, error.message, error.stack]);
  },
  async exception(ctx) {
    await ctx.step("first", () => 1);
    explode();
  },
  "not-json": () => ({ found: new Map() }),
  async timers(ctx) {
    const began = Date.now();
    clearTimeout(setTimeout(explode, 5));
    await pause(604_800_000);
    await ctx.step("leaves-a-timer", () => void setInterval(explode, 60_000));
    await ctx.waitForEvent("go");
    return Date.now() - began;
  },

  async "big-integers"(ctx) {
    const { payload } = await ctx.waitForEvent("go");
    return ctx.step("add", () => [payload + 2n, typeof payload]);
  },
  durations: (ctx) => Promise.all([ctx.sleep("a", "7d"), ctx.sleep("b", "1.1s"), caught(ctx.sleep("c", "soon"))]),
  async "long-hand"(ctx) {
    const stored = await ctx.step("due", () => new Date(Date.now() + 7_200_000));
    const sleeps = [ctx.sleep("a", "26 hours"), ctx.sleep("b", "1h 30min"), ctx.sleepUntil("c", stored)];
    return Promise.all([...sleeps, caught(ctx.sleep("d", "1 month")), caught(ctx.sleepUntil("e", "March 4"))]);
  },
  "missing-global": () => Temporal.Now.instant(),
};

export default handler((ctx, name) => cases[name](ctx));
