// Runs the cases of this folder.

import { handler } from "@stepwell/sdk";
import { cases as ofCalls } from "./calls.mjs";
import { cases as ofConversations } from "./conversations.mjs";
import { call, calling, plainTool, user, version, ways } from "./scripted.mjs";
import { cases as ofSettings } from "./settings.mjs";
import { cases as ofStreams } from "./streams.mjs";

export default handler((ctx, name) => ({ cleanUpAfterCancel, catchCancel, runCases })[name](ctx));

/** The agent stops although its tool has caught the cancel. Clean-up may still start another. */
async function catchCancel(ctx) {
  const wait = plainTool(() => ctx.waitForEvent("never").catch(() => "caught"));
  const settings = { model: calling(call("wait")), tools: { wait }, messages: [user("Hi")] };
  const code = await ways.streamText(ctx, settings, { tools: { wait: "handler-code" } }).catch(({ code }) => code);
  return [code, (await ways.streamText(ctx, { ...settings, tools: { wait: plainTool(() => 1) } })).text];
}

/** The tool that hears of the cancel first must not stop the other from cleaning up. */
async function cleanUpAfterCancel(ctx) {
  const undone = [];
  const undoing = (steps) =>
    plainTool(async () => {
      try {
        await ctx.waitForEvent("never");
      } finally {
        for (let step = 1; step < steps; step++) await ctx.step("prepare", () => {});
        undone.push(await ctx.step("undo", () => "undone"));
      }
    });
  const tools = { quick: undoing(1), slow: undoing(3) };
  const settings = { model: calling(call("quick"), call("slow")), tools, messages: [user("Hi")] };
  const options = { tools: { quick: "handler-code", slow: "handler-code" } };
  return ways.streamText(ctx, settings, options).catch(({ code }) => [code, ...undone]);
}

/** Gives the version of `ai`, and what went wrong in each case that failed. */
async function runCases(ctx) {
  const cases = Object.entries({ ...ofConversations, ...ofSettings, ...ofStreams });
  for (const [way, start] of Object.entries(ways)) {
    const ask = (settings, options) => start(ctx, { messages: [user("Hi")], ...settings }, options);
    for (const [name, test] of Object.entries(ofCalls)) cases.push([`${name}, with ${way}`, () => test(ctx, ask)]);
  }
  const faults = [];
  for (const [name, test] of cases) {
    try {
      await test(ctx);
    } catch (error) {
      faults.push(`${name}: ${error}\n${error.stack}`);
    }
  }
  // The host evicts the run here, so the output is that of a replay. The prompt has what the live code found.
  await ctx.waitForEvent("replay", { prompt: faults });
  return { version, faults };
}
