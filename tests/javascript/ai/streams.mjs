// What a model's stream becomes.

import assert from "node:assert/strict";
import { createOpenAI } from "@ai-sdk/openai";
import { durable } from "@stepwell/sdk/ai";
import { streamText } from "ai";
import { finish, scripted, streamOf } from "./scripted.mjs";

const start = { type: "text-start", id: "0" };
const delta = (delta) => ({ type: "text-delta", id: "0", delta });
const end = { type: "text-end", id: "0" };

function streaming(ctx, parts) {
  const model = scripted(undefined, { doStream: async () => streamOf(parts) });
  return streamText(durable(ctx, { model, prompt: "Hi" }, { model: { attempts: 1 } }));
}

export const cases = {
  async "each block's deltas are joined, and keep their metadata"(ctx) {
    const providerMetadata = { test: { signature: "abc" } };
    const thought = (delta, more) => ({ type: "reasoning-delta", id: "0", delta, ...more });
    const result = streaming(ctx, [
      { type: "reasoning-start", id: "0" },
      ...[start, thought("Hm"), delta("One"), thought("", { providerMetadata }), thought("m"), delta(" two"), end],
      { type: "reasoning-end", id: "0" },
      ...[start, delta("Three"), end, { type: "finish", ...finish() }],
    ]);
    assert.deepEqual(await Array.fromAsync(result.textStream), ["One two", "Three"]);
    const [reasoning] = await result.content;
    assert.deepEqual([reasoning.text, reasoning.providerMetadata], ["Hmm", providerMetadata]);
  },

  async "a stream that stops is a failure to retry, for each reader"(ctx) {
    const failure = { name: "Failure", code: "invalid-reply", retryable: true };
    const endings = [finish("other", null), finish("interrupted", null), finish("error", "failed")];
    for (const last of [end, ...endings.map((ending) => ({ type: "finish", ...ending }))]) {
      await assert.rejects(streaming(ctx, [start, delta("Half"), last]).text, failure);
    }
    await assert.rejects(Array.fromAsync(streaming(ctx, [start, delta("Half")]).textStream), failure);
    const odd = { type: "finish", ...finish("other", "eos") };
    assert.equal(await streaming(ctx, [start, delta("Whole"), end, odd]).text, "Whole");
  },

  async "OpenAI's provider tells a whole stream from one that stops or has an error"(ctx) {
    const ask = (...events) => {
      const fetch = async () => new Response(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
      const model = createOpenAI({ apiKey: "key", baseURL: "http://127.0.0.1", fetch }).chat("model");
      return streamText(durable(ctx, { model, prompt: "Hi" }, { model: { attempts: 1 } })).text;
    };
    const words = { choices: [{ index: 0, delta: { content: "Hello" } }] };
    assert.equal(await ask(words, { choices: [{ index: 0, delta: {}, finish_reason: "stop" }] }), "Hello");
    await assert.rejects(ask(words), { code: "invalid-reply", retryable: true });
    const error = (type) => ({ error: { message: "Sorry.", type } });
    await assert.rejects(ask(words, error("server_error")), { code: "server_error", retryable: true });
    await assert.rejects(ask(words, error("invalid_request_error")), { retryable: false });
  },

  async "an error in a stream is a vendor's error"(ctx) {
    const errors = [
      [{ type: "overloaded_error" }, "overloaded_error", 529, true],
      [{ type: "invalid_request_error", code: "context_length_exceeded" }, "context_length_exceeded", 400, false],
      [{ type: "exceed_context_size_error", code: 400 }, "exceed_context_size_error", 400, false],
      [{ statusCode: 503 }, "http-503", 503, true],
      [{ type: "unheard_of" }, "error", undefined, true],
    ];
    for (const [fields, ...wanted] of errors) {
      const error = { message: "Sorry.", ...fields };
      const failure = await streaming(ctx, [start, delta("Half"), { type: "error", error }]).text.catch(
        (error) => error,
      );
      assert.deepEqual([failure.code, failure.details?.status, failure.retryable], wanted);
      assert.match(failure.message, /Sorry\./);
    }
  },
};
