// Adds each ask's number to a total, which it publishes and replies with.

import { handler } from "@stepwell/sdk";

export default handler(async (ctx) => {
  let total = 0;
  ctx.onAsk("add", (amount: number) => {
    total += amount;
    ctx.setState("total", total);
    return total;
  });
  await ctx.waitForEvent("go");
});
