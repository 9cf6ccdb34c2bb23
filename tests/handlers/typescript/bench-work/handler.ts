// Runs the order or the agent of `work.ts`.

import { handler } from "@stepwell/sdk";
import { agent, type Durable, order } from "./work.ts";

export default handler(async (ctx, { kind, url, input }: { kind: "order" | "agent"; url: string; input: string }) => {
  const durable: Durable = {
    step: (name, body) => ctx.step(name, body) as never,
    approval: () => ({ address: ctx.info().id, wait: async () => (await ctx.waitForEvent("go"))?.payload }),
  };
  return { order, agent }[kind](durable, url, input);
});
