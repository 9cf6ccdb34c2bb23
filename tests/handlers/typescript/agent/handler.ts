// The agent that tests/agents drives. It catches nothing, so a failure that reaches it ends the run with its own code.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { type Context, ensureOk, handler } from "@stepwell/sdk";
import { Conversation, durable, type SavedConversation } from "@stepwell/sdk/ai";
import { generateText, isStepCount, type ModelMessage, streamText, tool } from "ai";
import { z } from "zod";

interface Input {
  api: string;
  vendor?: "openai" | "anthropic";
  stream?: boolean;
  tools?: boolean;
  max_tokens?: number;
  attempts?: number;
  interrupt_on?: string;
  question?: string;
  keep?: number;
  continue_every?: number;
  saved?: SavedConversation;
  turns?: number;
}

const inputSchema = z.object({ text: z.string() });

export default handler(async (ctx, input: Input) => {
  if (input.question === undefined) return chat(ctx, input);
  return (await answer(ctx, input, [{ role: "user", content: input.question }])).text;
});

async function chat(ctx: Context, input: Input): Promise<number> {
  const conversation = new Conversation(ctx, { saved: input.saved, keep: input.keep });
  for (let turns = input.turns ?? 0; ; ) {
    const { payload } = await ctx.waitForEvent<string | null>("message");
    if (payload === null) return turns;
    conversation.add({ role: "user", content: payload });
    conversation.add(...(await (await answer(ctx, input, conversation.messages)).responseMessages));
    ctx.setState("turns", ++turns);
    const isTime = input.continue_every ? turns % input.continue_every === 0 : conversation.shouldContinueAsNew;
    if (isTime) ctx.continueAsNew({ ...input, saved: await conversation.save(), turns });
  }
}

async function answer(ctx: Context, input: Input, messages: ModelMessage[]) {
  const client = { baseURL: `${input.api}/v1`, apiKey: "test-key" };
  const model =
    input.vendor === "anthropic" ? createAnthropic(client)("test-model") : createOpenAI(client).chat("test-model");
  const settings = durable(
    ctx,
    {
      model,
      instructions: "You are terse.",
      messages,
      tools: toolsOf(ctx, input),
      activeTools: input.tools === false ? [] : undefined,
      stopWhen: isStepCount(30),
      temperature: 0,
      maxOutputTokens: input.max_tokens ?? 256,
    },
    {
      model: { attempts: input.attempts ?? 3, delay: 10, interruptOn: input.interrupt_on },
      tools: {
        lookup: { attempts: 2, delay: 10 },
        approve: "handler-code",
        work: "handler-code",
        delegate: "handler-code",
        broken: "handler-code",
      },
    },
  );
  return input.stream === false ? generateText(settings) : streamText(settings);
}

function toolsOf(ctx: Context, { api, vendor, stream }: Input) {
  return {
    lookup: tool({
      inputSchema,
      execute: async ({ text }, { abortSignal: signal }) =>
        (await ensureOk(fetch(`${api}/tool`, { method: "POST", body: text, signal }))).text(),
    }),
    approve: tool({
      inputSchema,
      execute: async ({ text }) =>
        (await ctx.waitForEvent("approval", { prompt: text })).payload === true ? "approved" : "refused",
    }),
    work: tool({ inputSchema, execute: ({ text }) => ctx.call<string>("work", text) }),
    delegate: tool({
      inputSchema,
      execute: ({ text }) => ctx.child<string>(ctx.info().handler, { api, vendor, stream, question: text }),
    }),
    broken: tool({
      inputSchema,
      execute: ({ text }): string => {
        throw new TypeError(`broken: ${text}`);
      },
    }),
  };
}
