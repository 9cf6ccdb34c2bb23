// Mistakes that block a run. The input names one, which is made only if the config has the key `bug`.

import { type Context, Failure, handler } from "@stepwell/sdk";

const text = (bug: boolean): string => "x".repeat(bug ? 2 ** 21 : 1);

function raise(error: Error): never {
  throw error;
}

const cases: Record<string, (ctx: Context, bug: boolean) => unknown> = {
  "step-option": (ctx, bug) => ctx.step("step", () => null, { attempts: bug ? 0 : 1 }),
  "child-option": (ctx, bug) => ctx.child("mistakes", "none", { concurrencyKey: "key", concurrencyLimit: bug ? 0 : 1 }),
  "body-option": (ctx, bug) => ctx.step("step", () => ctx.reportProgress("stage", 5, bug ? 3 : 9), { attempts: 1 }),
  fingerprint: (ctx, bug) => ctx.step("step", () => null, { fingerprint: text(bug) }),
  continuation: (ctx, bug) => ctx.continueAsNew(text(bug)),
  message: (ctx, bug) => ctx.publish("topic", text(bug)),
  name: (ctx, bug) => ctx.sleep(bug ? "" : "nap", 0),
  "child-id": (ctx, bug) => ctx.child("mistakes", "none", { id: bug ? "" : "child" }),
  nesting: (ctx, bug) => ctx.step("step", () => bug && ctx.sleep("nap", 0)),
  exhausted(ctx, bug) {
    const call = () => bug && raise(new Failure("down", "it is down", { retryable: true }));
    return ctx.step("step", call, { attempts: 1, onExhausted: "block" });
  },
  request: (_, bug) => bug && fetch("http://127.0.0.1"),
  call: (ctx) => ctx.call("task", null),
  throw: (_, bug) => bug && raise(new RangeError("out of range")),
};

export default handler(async (ctx, name: string) => {
  await ctx.step("first", () => null);
  await cases[name]?.(ctx, Boolean(ctx.config("bug")));
  return "mended";
});
