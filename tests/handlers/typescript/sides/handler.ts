// Programs in which handler code and bodies touch the same objects. The input names a case.

import { AsyncLocalStorage } from "node:async_hooks";
import { EventEmitter, once } from "node:events";
import { get } from "node:http";
import { setInterval as every, setTimeout as sleep } from "node:timers/promises";
import { Failure, handler } from "@stepwell/sdk";

const ONCE = { attempts: 1 };

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const immediate = () => new Promise((resolve) => setImmediate(resolve));
const codeOf = (promise) => promise.catch((error) => error.code ?? error.message);
const call = (path, init) => fetch(process.env.ORIGIN + path, init);
const echo = async (body) => (await call("/echo", { method: "POST", body })).text();
const entropy = () => [Math.random(), crypto.randomUUID(), Date.now(), performance.now()];
const aborted = (signal) => new Promise((resolve) => signal.addEventListener("abort", () => resolve(signal.reason)));

/** The host refuses `patched` on the bodies' side. */
function side(ctx) {
  try {
    return ctx.patched("side") && "handler";
  } catch {
    return "body";
  }
}

/** A step keeps what the live run saw, to set beside what a replay sees. */
async function twice(ctx, seen) {
  const recorded = await ctx.step("record", () => seen);
  await ctx.waitForEvent("go");
  return { seen, recorded };
}

/** Keeps an attempt open until `work` is done. */
async function besideLongStep(ctx, work) {
  const { promise, resolve } = Promise.withResolvers();
  const long = ctx.step("long", () => promise, { ...ONCE, timeout: "1h" });
  const result = await work();
  resolve();
  await long;
  return result;
}

function makeLock() {
  let tail = Promise.resolve();
  return (work) => {
    const result = tail.then(work);
    tail = result.catch(() => {});
    return result;
  };
}

const cases = {
  async "woken-by-a-body"(ctx) {
    const order = [];
    const { promise, resolve } = Promise.withResolvers();
    const woken = promise.then(() => order.push(`woken as ${side(ctx)}`));
    await ctx.step("wake", async () => {
      resolve();
      await echo("a round of the loop");
      order.push(`ends as ${side(ctx)}`);
    });
    await woken;
    return order;
  },
  async "woken-by-handler-code"(ctx) {
    const store = new AsyncLocalStorage();
    const first = ctx.step("first", () => echo("first"));
    const second = store.run("stored", () =>
      ctx.step("second", async () => {
        const text = await first;
        entropy();
        await new Promise((resolve) => process.nextTick(resolve));
        await immediate();
        return [side(ctx), store.getStore(), await echo(text)];
      }),
    );
    await first;
    await immediate();
    return twice(ctx, [entropy(), await second, entropy()]);
  },
  async lock(ctx) {
    const locked = makeLock();
    const held = locked(() => ctx.step("hold", () => echo("held")).then(entropy));
    const waiter = ctx.step("wait", () => locked(() => entropy() && echo(side(ctx))), ONCE);
    return twice(ctx, [await held, await waiter, await locked(entropy)]);
  },
  async listeners(ctx) {
    const controller = new AbortController();
    const emitter = new EventEmitter();
    const listen = (add) => new Promise((resolve) => add(() => resolve(entropy() && echo(side(ctx)))));
    const steps = [
      () => listen((listener) => controller.signal.addEventListener("abort", listener)),
      () => listen((listener) => emitter.once("news", listener)),
      () => call("/silent", { signal: controller.signal }).catch((reason) => reason),
    ].map((body) => ctx.step("listen", body, ONCE));
    await ctx.step("first", () => {});
    controller.abort("told to");
    emitter.emit("news");
    return twice(ctx, [entropy(), await Promise.all(steps)]);
  },
  async "one-listener-for-both"(ctx) {
    const bus = new EventEmitter();
    const target = new EventTarget();
    const controller = new AbortController();
    const calls = { handler: [], body: [] };
    const note = (event) => calls[side(ctx)].push(event.type ?? event);
    bus.on("tick", note).on("both", note);
    await ctx.step("listen", () => {
      bus.on("data", note).off("data", note).on("tick", note).off("tick", note).prependListener("both", note);
      bus.on("cleared", note).removeAllListeners("cleared");
      target.addEventListener("added twice", note);
      controller.signal.onabort = () => {};
    });
    bus.on("data", note).on("cleared", note);
    target.addEventListener("added twice", note);
    controller.signal.onabort = note;
    for (const type of ["tick", "data", "both", "cleared"]) bus.emit(type, type);
    target.dispatchEvent(new Event("added twice"));
    controller.abort();
    const inBodies = await ctx.step("read", () => immediate().then(() => calls.body));
    return twice(ctx, [calls.handler, inBodies]);
  },
  async "stopped-listener"(ctx) {
    const bus = new EventEmitter();
    const requests = [];
    const listener = () => {
      requests.push(codeOf(echo("from the listener")));
      throw new Error("thrown by the listener");
    };
    await ctx.race([ctx.step("loses", () => bus.on("news", listener) && pause(60_000)), ctx.step("wins", () => {})]);
    return ctx.step("emits", async () => bus.emit("news") && [await requests[0], await echo("unharmed")], ONCE);
  },
  async "env-and-stores"(ctx) {
    const store = new AsyncLocalStorage();
    store.enterWith("kept");
    const disabled = await ctx.step("write", () => {
      process.env.WRITTEN_TWICE = "body";
      store.disable();
      return store.getStore();
    });
    process.env.WRITTEN_TWICE = "handler";
    return [disabled, store.getStore(), await ctx.step("read", () => process.env.WRITTEN_TWICE)];
  },
  async "timers-of-the-other-side"(ctx) {
    let fired = false;
    const timer = setTimeout(() => (fired = true), 1000);
    await ctx.step("clear", () => clearTimeout(timer));
    clearTimeout(timer);
    await ctx.sleep("longer", 2000);
    return fired;
  },
  "reply-in-handler-code": (ctx) =>
    besideLongStep(ctx, async () => {
      const leaked = [];
      await ctx.step("leak", async () => leaked.push(await call("/stall")));
      return codeOf(leaked[0].text());
    }),

  async "clean-up"(ctx) {
    const locked = makeLock();
    const body = ({ signal }) =>
      locked(async () => {
        const ticking = setInterval(() => signal.aborted && console.log("an old timer fired"), 1);
        const obeying = codeOf(call("/silent", { signal }));
        const ignoring = await codeOf(call("/silent"));
        ticking.refresh();
        setTimeout(() => console.log("a new timer fired"));
        setImmediate(() => console.log("an immediate ran"));
        entropy();
        const seen = [
          signal.reason instanceof Failure,
          await obeying,
          ignoring,
          await codeOf(call("/echo")),
          side(ctx),
        ];
        console.log(JSON.stringify(seen));
      });
    const stopped = codeOf(ctx.step("stopped", body, { ...ONCE, timeout: "1s" }));
    const neighbour = ctx.step("neighbour", () => locked(() => pause(5).then(() => echo("unharmed"))), ONCE);
    return twice(ctx, [await stopped, entropy(), await neighbour]);
  },
  async reasons(ctx) {
    const body = ({ signal }) => aborted(signal).then(({ code }) => console.log(code));
    const fails = (attempt) => body(attempt) && Promise.reject(new Failure("declined", "no"));
    await ctx.race([ctx.step("loses", body), ctx.step("wins", () => {})]);
    await codeOf(ctx.step("fails", fails));
    await ctx.step("succeeds", (attempt) => void body(attempt));
    return codeOf(ctx.step("interrupted", (attempt) => call("/echo") && body(attempt), { interruptOn: "stop" }));
  },
  async "shared-signal"(ctx) {
    let shared: Promise<unknown>[];
    const owner = ({ signal }) => {
      shared = [call("/silent", { signal }), sleep(60_000, null, { signal })];
      return Promise.all(shared);
    };
    const sharer = (index) => (attempt) => (attempt.number === 1 ? shared[index] : "retried");
    const loser = ctx.step("loses", owner);
    const sharers = [0, 1].map((index) => ctx.step("shares", sharer(index), { delay: 0 }));
    await ctx.race([loser, ctx.step("wins", () => {})]);
    return Promise.all(sharers);
  },
  async "retries-for-ever"(ctx) {
    const waits = [
      () => call("/silent"),
      (signal) => call("/silent", { method: "POST", body: new Blob(["streamed"]).stream(), signal }),
      (signal) => once(get(`${process.env.ORIGIN}/silent`, { signal }), "response"),
      (signal) => sleep(60_000, null, { signal }),
      (signal) => every(60_000, null, { signal }).next(),
      (signal) => once(new EventEmitter(), "never", { signal }),
    ];
    const refused = new Set();
    const poller = (wait) => async (attempt) => {
      for (;;) await wait(attempt.signal).catch(() => refused.add(wait));
    };
    await ctx.race([...waits.map((wait) => ctx.step("poller", poller(wait))), ctx.step("wins", () => {})]);
    // A fresh instance, in place of one that has spun, would have an empty set.
    return ctx.step("next", () => immediate().then(() => refused.size === waits.length && "went on"));
  },
  "old-attempt"(ctx) {
    const { promise, resolve } = Promise.withResolvers();
    let old: Promise<unknown>;
    const body = async ({ number, reportUsage }) => {
      if (number > 1) {
        resolve();
        reportUsage("new", 1);
        return old;
      }
      old = promise.then(() => {
        reportUsage("old", 1);
        queueMicrotask(() => {
          throw new Error("thrown by the old attempt");
        });
        return codeOf(call("/echo"));
      });
      throw new Error("once more");
    };
    return ctx.step("retried", body, { attempts: 2, delay: 0 });
  },

  async batch(ctx) {
    let batch: { keys: string[]; reply: Promise<string> } | undefined;
    const load = (key) => {
      batch ??= { keys: [], reply: pause(1).then(() => echo(batch.keys.join())) };
      batch.keys.push(key);
      return batch.reply;
    };
    let isOver = false;
    const leave = () => {
      load("left");
      setInterval(() => isOver && console.log("a timer outlived the last attempt"), 1);
    };
    const [, loaded] = await Promise.all([ctx.step("leaves", leave), ctx.step("waits", () => load("awaited"))]);
    isOver = true;
    await ctx.step("later", () => pause(5));
    return loaded;
  },
  async "stopped-batch"(ctx) {
    let flushed: Promise<unknown>;
    const load = () => (flushed ??= pause(60_000));
    await ctx.race([ctx.step("loses", load), ctx.step("wins", () => {})]);
    return ctx.step("stuck", load, ONCE).catch((error) => error.message);
  },
  async worker(ctx) {
    let inbox: PromiseWithResolvers<{ text: string; resolve(reply: unknown): void }>;
    let isOver = false;
    const work = async () => {
      for (;;) {
        inbox = Promise.withResolvers();
        const { text, resolve } = await inbox.promise;
        setInterval(() => isOver && console.log("a timer outlived the last attempt"), 1);
        resolve(codeOf(pause(1).then(() => echo(text))));
      }
    };
    const send = (text) => {
      if (!inbox) work();
      return new Promise((resolve) => inbox.resolve({ text, resolve }));
    };
    const replies = [];
    for (const text of ["first", "second"]) replies.push(await ctx.step("send", () => send(text), ONCE));
    isOver = true;
    await ctx.step("later", () => pause(5));
    return replies;
  },
  "dropped-replies": (ctx) =>
    besideLongStep(ctx, async () => {
      let shared: Response;
      await ctx.step("open", async () => {
        shared = await call("/stall");
      });
      const drop = async ({ signal }) => (await call("/stall", { signal })).status;
      for (let step = 0; step < 130; step++) await ctx.step("call", drop, ONCE);
      return ctx.step("read", async () => (await shared.body.getReader().read()).value.length, ONCE);
    }),
  "unread-replies": (ctx) =>
    besideLongStep(ctx, async () => {
      const kept = [];
      let refresh: Promise<string>;
      let stream = "open";
      await ctx.step("refresh", async () => {
        refresh = call("/held", { method: "POST", body: "token" });
        (await call("/stall")).text().catch(() => (stream = "closed"));
      });
      for (let step = 0; step < 300; step++) await ctx.step("call", async () => kept.push(await call("/stall")), ONCE);
      const read = async (reply) => (await reply.body.getReader().read()).value.length;
      return ctx.step("read", async () => {
        await call("/echo");
        return [await codeOf(read(kept[0])), await read(kept[299]), await (await refresh).text(), stream];
      });
    }),
  "many-steps": (ctx) =>
    besideLongStep(ctx, async () => {
      let count = 0;
      const body = ({ signal }) => AbortSignal.any([signal, AbortSignal.timeout(3_600_000)]) && count++;
      for (let step = 0; step < 50_000; step++) await ctx.step("leaves-a-timer", body);
      return ctx.step("count", () => count);
    }),

  async "busy-bodies"(ctx) {
    const immediates = async () => {
      for (;;) await immediate();
    };
    const reads = async () => {
      for await (const chunk of (await call("/flood")).body) for (let at = 0; at < chunk.length; at += 8);
    };
    const calls = async (ctx) => [await ctx.step("a", () => echo("a")), await ctx.step("b", () => pause(20))];
    return ctx.race([ctx.step("immediates", immediates), ctx.step("reads", reads), calls]);
  },
  async "busy-handler"(ctx) {
    const instant = async (ctx) => {
      for (;;) await ctx.step("instant", () => {});
    };
    return ctx.race([instant, ctx.step("slow", () => pause(1).then(() => echo("done")))]);
  },
  "waits-for-handler-code"(ctx) {
    const { promise, resolve } = Promise.withResolvers();
    const doubled = promise.then((number) => 2 * number);
    return ctx.step("stuck", () => resolve(1) ?? doubled, ONCE).catch((error) => error.message);
  },
  attempt: (ctx) =>
    ctx.step(
      "retried",
      async (attempt) => {
        const { signal } = attempt;
        signal.addEventListener("abort", () => console.log("fired"));
        if (attempt.number === 1) throw new Error("once more");
        return [signal instanceof AbortSignal, signal === attempt.signal, Object.keys(attempt).at(-1)];
      },
      { delay: 0 },
    ),
};

export default handler((ctx, name) => cases[name](ctx));
