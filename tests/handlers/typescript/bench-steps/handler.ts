// Runs n steps that each add one, and returns n.

import { handler } from "@stepwell/sdk";

export default handler(async (ctx, steps: number) => {
  let sum = 0;
  for (let step = 0; step < steps; step++) sum = await ctx.step("add", () => sum + 1);
  return sum;
});
