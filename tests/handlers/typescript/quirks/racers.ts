// What becomes of a racer that loses. Each race is decided by the event `stop`, and each run ends after the event `end`.

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function against(ctx, racer) {
  await ctx.race([racer, ctx.waitForEvent("stop")]);
  await ctx.waitForEvent("end");
}

export const racers = {
  async "losing-map"(ctx) {
    const begun = [];
    const work = async (item) => {
      begun.push(item);
      await ctx.waitForEvent("item");
    };
    await against(ctx, ctx.map([1, 2, 3], 1, work));
    return begun;
  },
  async "losing-sleeper"(ctx) {
    await against(ctx, async (ctx) => {
      await pause(1000);
      ctx.continueAsNew("continued");
    });
    return "not continued";
  },
  continued: () => "continued",

  async "nested-losers"(ctx) {
    const inner = () => ctx.race([() => pause(1000), () => ctx.waitForEvent("never")]);
    await against(ctx, () => {
      setInterval(() => {}, 1000);
      return Promise.all([ctx.map([1], 1, inner), ctx.waitForEvent("nor-this")]);
    });
  },
  async "woken-loser"(ctx) {
    const seen = [];
    const shared = ctx.waitForEvent("wake");
    const calls = [
      () => ctx.setState("late", 1),
      () => ctx.setLabel("late", "yes"),
      () => ctx.onAsk("late", () => {}),
      () => ctx.finishAsks(),
      () => ctx.continueAsNew("continued"),
    ];
    const loser = async () => {
      ctx.map(["first", "second"], 1, (item) => seen.push(item) && shared);
      await shared;
      for (const call of calls) {
        try {
          call();
        } catch (error) {
          seen.push(error.code);
        }
      }
      setImmediate(calls[0]);
      await Promise.any([pause(0), ctx.sleep("late", 0)]);
      seen.push("went on");
    };
    await against(ctx, loser);
    await pause(0);
    return seen;
  },
  async "outlives-a-loser"(ctx) {
    const [outside, winners] = [Promise.withResolvers(), Promise.withResolvers()];
    const timer = setTimeout(() => outside.resolve(ctx.setState("rang", true)), 1000);
    await ctx.race([() => void setTimeout(winners.resolve, 1000), () => new Promise(() => {})]);
    await against(ctx, (ctx) => {
      timer.refresh();
      ctx.onAsk("q", async () => {
        await pause(0);
        ctx.setState("asked", true);
        return (await ctx.race([(ctx) => ctx.step("reply", () => "answered")])).result;
      });
      return pause(60_000);
    });
    await Promise.all([outside.promise, winners.promise, ctx.finishAsks()]);
  },
};
