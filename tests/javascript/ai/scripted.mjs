// A model whose replies a case decides, and the four ways to call it.

import { durable } from "@stepwell/sdk/ai";
import { generateText, jsonSchema, stepCountIs, streamText, ToolLoopAgent, tool } from "ai";
import manifest from "ai/package.json";

export const { version } = manifest;
export const isVersion6 = version.startsWith("6.");

export const text = (text) => ({ type: "text", text });
export const call = (toolName, input = {}) => ({
  type: "tool-call",
  toolCallId: `call-${toolName}`,
  toolName,
  input: JSON.stringify(input),
});
export const user = (content) => ({ role: "user", content });
export const plainTool = (execute, more) => tool({ inputSchema: jsonSchema({ type: "object" }), execute, ...more });

export function finish(unified = "stop", raw = unified) {
  return { finishReason: { unified, raw }, usage: { inputTokens: { total: 3 }, outputTokens: { total: 5 } } };
}

/** `reply` turns the call into a list of content. A case cannot note the calls, since a replay makes none. */
export function scripted(reply, more) {
  const doGenerate = async (options) => {
    const content = await reply(options);
    return {
      content,
      warnings: [],
      ...finish(content.some(({ type }) => type === "tool-call") ? "tool-calls" : "stop"),
    };
  };
  const doStream = async (options) => {
    const { content, finishReason, usage } = await doGenerate(options);
    return streamOf([...content.flatMap(inPieces), { type: "finish", finishReason, usage }]);
  };
  const specificationVersion = isVersion6 ? "v3" : "v4";
  return { specificationVersion, provider: "test", modelId: "test", supportedUrls: {}, doGenerate, doStream, ...more };
}

function inPieces(part) {
  if (part.type !== "text") return [part];
  const deltas = part.text.split(/(?= )/).map((delta) => ({ type: "text-delta", id: "0", delta }));
  return [{ type: "text-start", id: "0" }, ...deltas, { type: "text-end", id: "0" }];
}

export function streamOf(parts) {
  return { stream: ReadableStream.from(parts) };
}

/** Makes those calls, and then answers with the JSON of their outputs. */
export function calling(...calls) {
  return scripted(({ prompt }) => {
    const { role, content } = prompt.at(-1);
    return role === "tool" ? [text(JSON.stringify(content.map(({ output }) => output.value ?? output.type)))] : calls;
  });
}

/** Gives the messages so far, and an answer to the request for approval that they end in. */
export function approvalOf({ messages }, approved) {
  const { approvalId } = messages.at(-1).content.find(({ type }) => type === "tool-approval-request");
  return [
    user("Hi"),
    ...messages,
    { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved }] },
  ];
}

async function settled(result) {
  const steps = await result.steps;
  const messages = isVersion6 ? (await result.response).messages : await result.responseMessages;
  return { result, steps, messages, text: await result.text };
}

const looping = (settings) => ({ stopWhen: stepCountIs(5), ...settings });

function withAgent(method) {
  return async (ctx, { messages, ...settings }, options) =>
    settled(await new ToolLoopAgent(durable(ctx, settings, options))[method]({ messages }));
}

export const ways = {
  generateText: async (ctx, settings, options) => settled(await generateText(durable(ctx, looping(settings), options))),
  streamText: async (ctx, settings, options) => settled(streamText(durable(ctx, looping(settings), options))),
  "an agent's generate": withAgent("generate"),
  "an agent's stream": withAgent("stream"),
};
