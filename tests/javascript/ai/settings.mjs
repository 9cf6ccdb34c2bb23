// Settings that only some calls have, and those that are refused.

import assert from "node:assert/strict";
import { attemptOf, durable } from "@stepwell/sdk/ai";
import { generateText, streamText, ToolLoopAgent } from "ai";
import { approvalOf, call, calling, plainTool, scripted, text } from "./scripted.mjs";

const model = scripted(() => [text("Hello")]);
const untilStopped = (signal) => new Promise((_, reject) => signal.addEventListener("abort", reject));

export const cases = {
  async "prepareCall may bring a model and tools, and nothing is wrapped twice"(ctx) {
    const number = plainTool((_input, options) => attemptOf(options).number);
    const prepareCall = (given) => ({
      ...given,
      model: calling(call("old"), call("added")),
      tools: { ...given.tools, added: number },
    });
    const agent = new ToolLoopAgent(durable(ctx, { model, tools: { old: number }, prepareCall }));
    assert.equal((await agent.generate({ prompt: "Hi" })).text, "[1,1]");
    const same = new ToolLoopAgent(durable(ctx, { model, prepareCall: (given) => given }));
    assert.equal((await same.generate({ prompt: "Hi" })).text, "Hello");
  },

  async "an agent may try an approved call again, after an error has ended it"(ctx) {
    let tries = 0;
    const pay = plainTool(() => (++tries === 1 ? Promise.reject(new TypeError("oops")) : "paid"), {
      needsApproval: true,
    });
    const settings = { model: calling(call("pay")), tools: { pay } };
    const agent = new ToolLoopAgent(durable(ctx, settings, { tools: { pay: "handler-code" } }));
    const messages = approvalOf((await agent.generate({ prompt: "Hi" })).response, true);
    await assert.rejects(agent.generate({ messages }), /oops/);
    assert.equal((await agent.generate({ messages })).text, '["paid"]');
  },

  async "an abort in handler code abandons the step of the model, or of a tool"(ctx) {
    const silent = scripted(({ abortSignal }) => untilStopped(abortSignal));
    const tools = { hang: plainTool((_input, { abortSignal }) => untilStopped(abortSignal)) };
    for (const model of [silent, calling(call("hang"))]) {
      const controller = new AbortController();
      const reason = new Error("enough");
      const abortSoon = () => void ctx.step("meanwhile", () => {}).then(() => controller.abort(reason));
      const hang = { ...tools.hang, onInputAvailable: abortSoon };
      if (model === silent) abortSoon();
      const settings = { model, tools: { hang }, prompt: "Hi", abortSignal: controller.signal };
      await assert.rejects(generateText(durable(ctx, settings)), (error) => error === reason);
    }
  },

  async "a call that loses a race is abandoned"(ctx) {
    const silent = scripted(({ abortSignal }) => untilStopped(abortSignal));
    const ask = (ctx) => streamText(durable(ctx, { model: silent, prompt: "Hi" })).text;
    assert.equal((await ctx.race([ask, ctx.sleep("soon", 1)])).index, 1);
  },

  "what cannot work is refused by name"(ctx) {
    const refused = {
      maxRetries: 2,
      streamRetries: 1,
      timeout: 1000,
      experimental_transform: () => new TransformStream(),
      experimental_toolCallers: {},
    };
    for (const [name, value] of Object.entries(refused)) {
      assert.throws(() => durable(ctx, { model, [name]: value }), { name: "TypeError", message: new RegExp(name) });
    }
    durable(ctx, { model, maxRetries: 0 });
    assert.throws(() => durable(ctx, { model: { ...model, specificationVersion: "v2" } }), /version 5/);
    assert.throws(() => durable(ctx, { model }, { attempts: 1 }), /no option `attempts`/);
    assert.throws(() => durable(ctx, { model }, { tools: { typo: {} } }), /"typo", but the settings have no such/);
    assert.throws(() => durable(ctx, { model }, { tools: { book: false } }), /or "handler-code", not false/);
    assert.throws(() => attemptOf({ toolCallId: "1" }), /only a tool that `durable` runs as a step/);
  },
};
