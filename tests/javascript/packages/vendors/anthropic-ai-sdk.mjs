import Anthropic from "@anthropic-ai/sdk";

const client = (api) => new Anthropic({ apiKey: "key", baseURL: `${api}/anthropic` });
const ask = (model = "model") => ({ model, max_tokens: 99, messages: [{ role: "user", content: "Snø på Røros 🌨" }] });

export const cases = {
  "a message": async (api) => (await client(api).messages.create(ask())).content,
  "a stream": async (api) => {
    const events = [];
    for await (const event of await client(api).messages.create({ ...ask(), stream: true })) events.push(event);
    return events;
  },
  "the stream helper": async (api) => {
    const pieces = [];
    const stream = client(api).messages.stream(ask());
    return [await stream.on("text", (text) => pieces.push(text)).finalText(), pieces];
  },
  "a streamed tool call": async (api) => {
    const tools = [{ name: "weather", input_schema: { type: "object" } }];
    const stream = client(api).messages.stream({ ...ask(), tools });
    return (await stream.finalMessage()).content;
  },
};

export const failures = {
  overloaded: [
    (api) => client(api).messages.create(ask("busy")),
    { code: "overloaded_error", status: 529, retryable: true, retryAfter: 10 },
  ],
};
