// Makes many requests to a server that adds one, and returns the last reply and how many instances made them.

import { handler } from "@stepwell/sdk";

interface Input {
  url: string;
  steps: number;
  requestsPerStep: number;
}

// Only bodies touch this, and a replay skips them. So it is true until an instance's first request.
let isFresh = true;

export default handler(async (ctx, { url, steps, requestsPerStep }: Input) => {
  let sum = 0;
  let instances = 0;
  for (let step = 0; step < steps; step++) {
    const result = await ctx.step("requests", async () => {
      const wasFresh = isFresh;
      isFresh = false;
      let reply = sum;
      for (let request = 0; request < requestsPerStep; request++) {
        reply = Number(await (await fetch(url, { method: "POST", body: String(reply) })).text());
      }
      return { reply, wasFresh };
    });
    sum = result.reply;
    if (result.wasFresh) instances++;
  }
  return { sum, instances };
});
