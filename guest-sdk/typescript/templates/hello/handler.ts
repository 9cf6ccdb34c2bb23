import { handler } from "@stepwell/sdk";

interface Input {
  name?: string;
}

export default handler(async (ctx, input: Input | null) => {
  // A step's result is recorded, so its body never runs again. Requests go in steps.
  const greeting = await ctx.step("greet", () => `Hello, ${input?.name ?? "world"}!`);

  // This could be a week, with restarts in between.
  await ctx.sleep("pause", "100ms");

  return greeting;
});
