// What holds for each way to call a model. `ask` takes the settings and the options of `durable`.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { Failure } from "@stepwell/sdk";
import { attemptOf } from "@stepwell/sdk/ai";
import { APICallError, customProvider, Output, wrapLanguageModel } from "ai";
import { z } from "zod";
import { approvalOf, call, calling, isVersion6, plainTool, scripted, text, user } from "./scripted.mjs";

const refuse = () => Promise.reject(new Failure("refused", "no"));
const misconfigured = () => Promise.reject(new Failure("secret-denied", "no"));

/** Says whether it runs in a step's body, where state cannot be set. */
function telling(ctx, name) {
  return scripted(() => {
    assert.throws(() => ctx.setState("probe", 1), { code: "in-body" });
    return [text(name)];
  });
}

export const cases = {
  async "a replay sees the same ids, dates and results"(ctx, ask) {
    const tools = { roll: plainTool(() => Math.random()) };
    const { steps } = await ask({ model: calling(call("roll")), tools });
    assert.ok(steps[0].response.timestamp instanceof Date);
    // A replay that saw anything else would diverge at this name.
    await ctx.step(createHash("sha256").update(JSON.stringify(steps)).digest("hex"), () => {});
  },

  async "structured output"(_ctx, ask) {
    const output = Output.object({ schema: z.object({ keys: z.array(z.string()) }) });
    const model = scripted(({ responseFormat }) => [text(JSON.stringify({ keys: responseFormat.schema.required }))]);
    assert.deepEqual(await (await ask({ model, output })).result.output, { keys: ["keys"] });
  },

  async "a tool's result keeps its types"(_ctx, ask) {
    const value = () => [new Date(5), Uint8Array.of(0, 255), 2 ** 60, { $stepwell: "date" }];
    const { steps } = await ask({ model: calling(call("odd")), tools: { odd: plainTool(value) } });
    assert.deepEqual(steps[0].toolResults[0].output, value());
  },

  async "a tool has its attempt and its step's options"(_ctx, ask) {
    const flaky = plainTool((_input, options) => {
      const { number, signal } = attemptOf(options);
      if (number < 7) throw new Error("not yet");
      return [number, signal === options.abortSignal];
    });
    const options = { tools: { flaky: { attempts: 7, delay: 0 } } };
    assert.equal((await ask({ model: calling(call("flaky")), tools: { flaky } }, options)).text, "[[7,true]]");
  },

  async "a generator's last value is its result"(ctx, ask) {
    const inStep = plainTool(async function* () {
      yield* ["first", "last"];
    });
    const outside = plainTool(async function* () {
      yield "first";
      yield await ctx.step("inner", () => "stepped");
    });
    const settings = { model: calling(call("inStep"), call("outside")), tools: { inStep, outside } };
    assert.equal((await ask(settings, { tools: { outside: "handler-code" } })).text, '["last","stepped"]');
  },

  async "files, metadata and the provider's own tools come through"(_ctx, ask) {
    const bytes = Uint8Array.of(1, 2, 254);
    const providerMetadata = { test: { signature: "abc", large: 1e18 } };
    const model = scripted(() => [
      { type: "file", mediaType: "image/png", data: isVersion6 ? bytes : { type: "data", data: bytes } },
      { ...call("search"), providerExecuted: true, providerMetadata },
      { type: "tool-result", toolCallId: "call-search", toolName: "search", result: { hits: 2 } },
      text("Found"),
    ]);
    const search = plainTool(undefined, { type: "provider", id: "test.search", args: {} });
    const [step, ...others] = (await ask({ model, tools: { search } })).steps;
    assert.deepEqual(step.files[0].uint8Array, bytes);
    assert.deepEqual(step.toolCalls[0].providerMetadata, providerMetadata);
    assert.deepEqual([step.toolResults[0].output, step.text, others], [{ hits: 2 }, "Found", []]);
  },

  async "a URL is downloaded in the model's step, unless the model takes it"(ctx, ask) {
    const experimental_download = async (files) => {
      assert.throws(() => ctx.setState("probe", 1), { code: "in-body" });
      return files.map((file) =>
        file.isUrlSupportedByModel ? null : { data: Uint8Array.of(7), mediaType: undefined },
      );
    };
    const describe = ({ data }) => String(data.url ?? data.data ?? data);
    const model = scripted(({ prompt }) => [text(prompt[0].content.map(describe).join(" "))], {
      supportedUrls: { "application/pdf": [/known/] },
    });
    const file = (name) => ({ type: "file", mediaType: "application/pdf", data: new URL(`http://127.0.0.1/${name}`) });
    const messages = [user([file("known"), file("other")])];
    assert.equal((await ask({ model, messages, experimental_download })).text, "http://127.0.0.1/known 7");
  },

  async "a URL in a tool's result is downloaded too"(_ctx, ask) {
    const url = "http://127.0.0.1/chart.png";
    const file = isVersion6
      ? { type: "image-url", url }
      : { type: "file", mediaType: "image/png", data: { type: "url", url: new URL(url) } };
    const draw = plainTool(() => 1, { toModelOutput: () => ({ type: "content", value: [file] }) });
    const experimental_download = async (files) =>
      files.map(() => ({ data: Uint8Array.of(7), mediaType: "image/png" }));
    const { text } = await ask({ model: calling(call("draw")), tools: { draw }, experimental_download });
    assert.deepEqual(JSON.parse(text)[0][0].data, isVersion6 ? "Bw==" : { type: "data", data: { 0: 7 } });
  },

  async "a file that the model gives as a URL is fetched in its step"(_ctx, ask) {
    if (isVersion6) return;
    const data = { type: "url", url: new URL("data:image/png;base64,Bw==") };
    const { steps } = await ask({ model: scripted(() => [{ type: "file", mediaType: "image/png", data }]) });
    assert.deepEqual(steps[0].files[0].uint8Array, Uint8Array.of(7));
  },

  async "a model that is given by its id"(ctx, ask) {
    globalThis.AI_SDK_DEFAULT_PROVIDER = customProvider({ languageModels: { small: telling(ctx, "small") } });
    assert.equal((await ask({ model: "small" })).text, "small");
    assert.equal((await ask({ model: scripted(refuse), prepareStep: () => ({ model: "small" }) })).text, "small");
  },

  async "prepareStep may swap the model, or wrap it"(ctx, ask) {
    const model = telling(ctx, "first");
    assert.equal((await ask({ model, prepareStep: () => ({ model: telling(ctx, "second") }) })).text, "second");
    const prepareStep = ({ model }) => ({ model: wrapLanguageModel({ model, middleware: {} }) });
    assert.equal((await ask({ model, prepareStep })).text, "first");
  },

  async needsApproval(_ctx, ask) {
    const pay = plainTool((_input, options) => attemptOf(options).number, { needsApproval: true });
    const settings = { model: calling(call("pay")), tools: { pay } };
    const asked = await ask(settings);
    assert.equal((await ask({ ...settings, messages: approvalOf(asked, true) })).text, "[1]");
    assert.equal((await ask({ ...settings, messages: approvalOf(asked, false) })).text, '["execution-denied"]');
  },

  async "the failure of a later call of the model is no short answer"(_ctx, ask) {
    const model = scripted(({ prompt }) => (prompt.length > 1 ? refuse() : [text("Let me see."), call("look")]));
    await assert.rejects(ask({ model, tools: { look: plainTool(() => 1) } }), { name: "Failure", code: "refused" });
  },

  async "a failure in prepareStep is no short answer"(ctx, ask) {
    const prepareStep = ({ stepNumber }) => (stepNumber > 0 ? ctx.step("prepare", refuse) : undefined);
    const settings = { model: calling(call("look")), tools: { look: plainTool(() => 1) }, prepareStep };
    await assert.rejects(ask(settings), { name: "Failure", code: "refused" });
  },

  async "a refusal that the provider cannot read keeps its text"(_ctx, ask) {
    const error = { message: "Bad Request", url: "", statusCode: 400, responseBody: "The prompt is too long." };
    const model = scripted(() => Promise.reject(new APICallError(error)));
    await assert.rejects(ask({ model }), { code: "http-400", message: "Bad Request: The prompt is too long." });
  },

  async "a mistake in a tool's settings ends the call, also in its last step or beside an approval"(_ctx, ask) {
    const tools = { fail: plainTool(misconfigured), pay: plainTool(() => 1, { needsApproval: true }) };
    const failure = { name: "Failure", code: "secret-denied" };
    await assert.rejects(ask({ model: calling(call("fail")), tools }), failure);
    await assert.rejects(ask({ model: calling(call("fail")), tools, stopWhen: () => true }), failure);
    await assert.rejects(ask({ model: calling(call("fail"), call("pay")), tools }), failure);
  },

  async "a mistake in an approved tool's settings ends the call"(_ctx, ask) {
    const settings = { model: calling(call("pay")), tools: { pay: plainTool(misconfigured, { needsApproval: true }) } };
    const messages = approvalOf(await ask(settings), true);
    await assert.rejects(ask({ ...settings, messages }), { name: "Failure", code: "secret-denied" });
  },

  async "the model hears of a tool's failure, and the other tools go on"(ctx, ask) {
    const tools = {
      thrown: plainTool(() => Promise.reject(new RangeError("no such city"))),
      refused: plainTool(() => ctx.step("inner", refuse)),
      slow: plainTool(() => ctx.sleep("later", 1).then(() => "done")),
    };
    const model = calling(call("thrown"), call("refused"), call("slow"));
    const options = { tools: { thrown: { attempts: 1 }, refused: "handler-code", slow: "handler-code" } };
    const { text, steps } = await ask({ model, tools }, options);
    assert.deepEqual(JSON.parse(text.replaceAll("Failure: ", "")), ["RangeError: no such city", "no", "done"]);
    const errors = steps[0].content.flatMap(({ error }) => error?.code ?? []);
    assert.deepEqual(errors.sort(), ["error", "refused"]);
  },

  async "an interrupt of a tool's step ends the call"(ctx, ask) {
    await ctx.sendEvent(ctx.info().id, "steer");
    const settings = { model: calling(call("look")), tools: { look: plainTool(() => 1) } };
    await assert.rejects(ask(settings, { tools: { look: { interruptOn: "steer" } } }), { code: "interrupted" });
    await ctx.takeEvents("steer");
  },

  async "a bug in handler code reaches the caller at once, and the other tools are abandoned"(ctx, ask) {
    const bug = new TypeError("oops");
    const isWaiting = Promise.withResolvers();
    let reason;
    const tools = {
      wait: plainTool(async (_input, { abortSignal }) => {
        abortSignal.addEventListener("abort", () => {
          reason = abortSignal.reason;
        });
        await ctx.step("first", () => {});
        await Promise.all([ctx.waitForEvent("answer"), isWaiting.resolve()]);
      }),
      hang: plainTool((_input, { abortSignal }) => new Promise((end) => abortSignal.addEventListener("abort", end))),
      broken: plainTool(() => isWaiting.promise.then(() => Promise.reject(bug))),
    };
    const model = calling(call("wait"), call("hang"), call("broken"));
    const options = { tools: { wait: "handler-code", broken: "handler-code" } };
    await assert.rejects(ask({ model, tools }, options), (error) => error === bug);
    assert.equal(reason, bug);
    await ctx.sendEvent(ctx.info().id, "answer");
    assert.equal((await ctx.takeEvents("answer")).length, 1, "an abandoned wait has consumed the event");
  },

  async "a tool that waits for its turn does not start once the call has failed"(_ctx, ask) {
    if (isVersion6) return;
    let hasStarted = false;
    const later = plainTool(() => {
      hasStarted = true;
    });
    const tools = { fail: plainTool(misconfigured), later };
    const settings = { model: calling(call("fail"), call("later")), tools, toolCallConcurrency: 1 };
    await assert.rejects(ask(settings, { tools: { later: "handler-code" } }), { code: "secret-denied" });
    assert.equal(hasStarted, false);
  },

  async "the model hears of its own mistake"(_ctx, ask) {
    const strict = plainTool(refuse, { inputSchema: z.object({ city: z.string() }) });
    assert.match((await ask({ model: calling(call("strict")), tools: { strict } })).text, /Invalid input for tool/);
  },

  async "an operation in a tool's step is refused with the remedy"(ctx, ask) {
    const settings = { model: calling(call("wait")), tools: { wait: plainTool(() => ctx.waitForEvent("never")) } };
    await assert.rejects(ask(settings), { code: "in-body", message: /\{ tools: \{ wait: "handler-code" \} \}/ });
  },
};
