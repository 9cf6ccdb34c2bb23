import { createOpenAI } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const provider = (api) => createOpenAI({ apiKey: "key", baseURL: `${api}/openai` });
const ask = (api, model = "model") => ({ model: provider(api)(model), prompt: "Snø på Røros 🌨" });
const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: async ({ city }) => `sun in ${city}` });

async function collect(stream) {
  const pieces = [];
  for await (const piece of stream) pieces.push(piece);
  return pieces;
}

export const cases = {
  text: async (api) => (await generateText(ask(api))).text,
  "a stream": async (api) => {
    const result = streamText(ask(api));
    return [await collect(result.textStream), await result.finishReason, (await result.usage).totalTokens];
  },
  "a stream of chat completions": (api) =>
    collect(streamText({ ...ask(api), model: provider(api).chat("model") }).textStream),
  "an object": async (api) => {
    const output = Output.object({ schema: z.object({ city: z.string(), keys: z.array(z.string()) }) });
    return (await generateText({ ...ask(api), output })).output;
  },
  "a tool loop": async (api) =>
    (await generateText({ ...ask(api), tools: { weather }, stopWhen: stepCountIs(3) })).text,
  "a streamed tool loop": async (api) => {
    const result = streamText({ ...ask(api), tools: { weather }, stopWhen: stepCountIs(3) });
    return [(await collect(result.fullStream)).map(({ type }) => type), await result.text];
  },
};

export const failures = {
  "no such model": [
    (api) => generateText(ask(api, "absent")),
    { code: "model_not_found", status: 404, retryable: false },
  ],
  "a rate limit, after the package's own retries": [
    (api) => generateText(ask(api, "busy")),
    { code: "rate_limit_exceeded", status: 429, retryable: true, retryAfter: 10 },
  ],
};
