// Steps of different lengths, side by side. The Rust handler of this name describes the input.

import { type Context, ensureOk, handler } from "@stepwell/sdk";

type Input =
  | { case: "map"; delays: number[]; limit: number }
  | { case: "row"; delays: number[]; slow: number }
  | { case: "event"; slow: number };

function call(ctx: Context, delay: number): Promise<number> {
  const url = `${ctx.config("url")}/${delay}`;
  return ctx.step("call", async () => Number(await (await ensureOk(fetch(url))).text()));
}

export default handler(async (ctx, input: Input) => {
  if (input.case === "map") {
    const replies = await ctx.map(input.delays, input.limit, (delay) => call(ctx, delay));
    return replies.reduce((sum, reply) => sum + reply, 0);
  }
  const slow = call(ctx, input.slow);
  if (input.case === "event") {
    const { result } = await ctx.race([slow, ctx.waitForEvent<number>("go")]);
    return typeof result === "number" ? result : result.payload;
  }
  let sum = 0;
  for (const delay of input.delays) sum += await call(ctx, delay);
  return sum;
});
