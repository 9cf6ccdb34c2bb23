// Stands in for a model, so that the agent runs with no key. It calls a tool if the question has a certain word, with
// the question's last word as the city, and then repeats the tool's result.

import { simulateReadableStream } from "ai";
import { MockLanguageModelV4 } from "ai/test";

const HELP = 'I am a canned model. Try "Will it rain in Oslo?" or "Book a trip to Rome".';

export const cannedModel = new MockLanguageModelV4({
  doStream: async ({ prompt }) => {
    const part = prompt.findLast((message) => message.role !== "system")?.content[0];
    if (part?.type === "tool-result" && "value" in part.output) return say(String(part.output.value));
    const question = part?.type === "text" ? part.text : "";
    if (/book/i.test(question)) return call("book", question);
    if (/rain|weather|forecast/i.test(question)) return call("forecast", question);
    return say(HELP);
  },
});

function say(text: string) {
  const deltas = text.split(/(?= )/).map((delta) => ({ type: "text-delta", id: "text", delta }) as const);
  return reply([{ type: "text-start", id: "text" }, ...deltas, { type: "text-end", id: "text" }], "stop");
}

function call(toolName: string, question: string) {
  const input = JSON.stringify({ city: question.match(/\p{L}+/gu)?.at(-1) });
  return reply([{ type: "tool-call", toolCallId: crypto.randomUUID(), toolName, input }], "tool-calls");
}

function reply<const Part>(parts: Part[], reason: "stop" | "tool-calls") {
  const usage = {
    inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: parts.length, text: parts.length, reasoning: 0 },
  };
  const finish = { type: "finish", finishReason: { unified: reason, raw: reason }, usage } as const;
  return { stream: simulateReadableStream({ chunks: [...parts, finish], chunkDelayInMs: 30 }) };
}
