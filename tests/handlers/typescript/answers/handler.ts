// The corners of `onAsk` that come from JavaScript's promises. The input names a case.

import { AsyncLocalStorage } from "node:async_hooks";
import { Failure, handler } from "@stepwell/sdk";

const forever = () => new Promise(() => {});

/** The main code runs in the very next job after the answer function's last line, before any `then` on its promise. */
async function continueWhenWoken(ctx, end) {
  const woken = Promise.withResolvers();
  ctx.onAsk("q", async () => {
    await ctx.step("work", () => {});
    woken.resolve();
    return end();
  });
  await woken.promise;
  ctx.continueAsNew("continued");
}

const cases = {
  continued: () => "continued",
  "replies-and-continues": (ctx) => continueWhenWoken(ctx, () => "reply"),
  "refuses-and-continues": (ctx) =>
    continueWhenWoken(ctx, () => {
      throw new Failure("no", "refused");
    }),
  "throws-and-continues": (ctx) =>
    continueWhenWoken(ctx, () => {
      throw new RangeError("out of range");
    }),
  async "changes-its-reply"(ctx) {
    const cart = ["lamp"];
    const woken = Promise.withResolvers();
    ctx.onAsk("q", () => {
      woken.resolve();
      return cart;
    });
    await woken.promise;
    cart.pop();
  },
  values(ctx) {
    const storage = new AsyncLocalStorage();
    const answers = {
      nothing() {},
      map: () => new Map(),
      // biome-ignore lint/suspicious/noThenProperty: the test is about a thenable.
      thenable: () => ({ then: (resolve) => resolve("later") }),
      store: () => storage.getStore(),
      cancelled() {
        throw new Failure("cancelled", "the order was cancelled");
      },
      "cancelled-step": () =>
        ctx.step("order", () => {
          throw new Failure("cancelled", "the order was cancelled");
        }),
    };
    storage.run("stored", () => ctx.onAsk("q", (name) => answers[name]()));
    return forever();
  },
  "catches-the-cancel"(ctx) {
    ctx.onAsk("q", () => ctx.waitForEvent("never").catch(() => {}));
    return forever();
  },
  "finishes-after-a-step"(ctx) {
    ctx.onAsk("q", async () => {
      await ctx.step("work", () => {});
      void ctx.finishAsks();
    });
    return forever();
  },
  "finishes-after-its-answer": (ctx) =>
    new Promise((resolve) => ctx.onAsk("q", () => void setImmediate(() => resolve(ctx.finishAsks())))),
  async "listens-again"(ctx) {
    ctx.onAsk("q", () => "first");
    await ctx.waitForEvent("go");
    await ctx.finishAsks();
    ctx.onAsk("q", () => "second");
    return forever();
  },
};

export default handler((ctx, name) => cases[name](ctx));
