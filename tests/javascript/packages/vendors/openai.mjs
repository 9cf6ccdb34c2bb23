import OpenAI, { toFile } from "openai";
import { zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";

const client = (api) => new OpenAI({ apiKey: "key", baseURL: `${api}/openai` });
const ask = (model = "model") => ({ model, messages: [{ role: "user", content: "Snø på Røros 🌨 i dag" }] });

export const cases = {
  "a completion": async (api) => (await client(api).chat.completions.create(ask())).choices,
  "a stream": async (api) => {
    const pieces = [];
    for await (const { choices } of await client(api).chat.completions.create({ ...ask(), stream: true })) {
      pieces.push(choices[0].delta.content ?? null);
    }
    return pieces;
  },
  "the stream helper": (api) => client(api).chat.completions.stream(ask()).finalContent(),
  "a stream that is left early": async (api) => {
    const stream = await client(api).responses.create({ model: "model", input: "a b c", stream: true });
    for await (const event of stream) if (event.delta) break;
    return stream.controller.signal.aborted;
  },
  "a response": async (api) => (await client(api).responses.create({ model: "model", input: "Hei" })).output_text,
  "structured output": async (api) => {
    const response_format = zodResponseFormat(z.object({ city: z.string(), keys: z.array(z.string()) }), "place");
    return (await client(api).chat.completions.parse({ ...ask(), response_format })).choices[0].message.parsed;
  },
  "an embedding": async (api) => (await client(api).embeddings.create({ model: "model", input: "a" })).data,
  "an upload": async (api) =>
    client(api).files.create({ file: await toFile(Buffer.from("blåbær"), "a.txt"), purpose: "batch" }),
  "an error's class": (api) =>
    client(api)
      .chat.completions.create(ask("absent"))
      .catch((error) => [error instanceof OpenAI.NotFoundError, error.constructor.name, error.message]),
};

const failing = (model) => (api) => client(api).chat.completions.create(ask(model));

export const failures = {
  "no such model": [failing("absent"), { code: "model_not_found", status: 404, retryable: false }],
  "a rate limit": [failing("busy"), { code: "rate_limit_exceeded", status: 429, retryable: true, retryAfter: 10 }],
  "no code": [failing("broken"), { code: "http-500", status: 500, retryable: true, retryAfter: 0 }],
};
