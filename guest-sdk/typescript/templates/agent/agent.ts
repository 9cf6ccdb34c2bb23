// The agent: the AI SDK's ordinary code, with `durable` around its settings. Each call of the model or of a tool is
// then a step, so a crash repeats no call that has finished.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { type Context, Failure } from "@stepwell/sdk";
import { type Conversation, durable } from "@stepwell/sdk/ai";
import { isStepCount, type LanguageModel, type ModelMessage, streamText, tool } from "ai";
import { z } from "zod";
import { cannedModel } from "./canned-model.ts";

const City = z.object({ city: z.string() });

/** Adds the turn to the conversation. The model's steps get `name`, and stream their tokens as the run's chunks. */
export async function answer(ctx: Context, name: string, content: string, conversation: Conversation): Promise<string> {
  const question = { role: "user", content } as const;
  const replies: ModelMessage[] = [];
  const settings = {
    model: modelOf(ctx),
    instructions: "You are a travel agent. Be brief.",
    messages: [...conversation.messages, question],
    tools: toolsOf(ctx),
    stopWhen: isStepCount(10),
    onStepEnd: (step: { response: { messages: ModelMessage[] } }) => void replies.push(...step.response.messages),
  };
  try {
    const result = streamText(durable(ctx, settings, { model: { name }, tools: { book: "handler-code" } }));
    const [text, reason] = await Promise.all([result.text, result.finishReason]);
    if (!text || ["length", "content-filter", "tool-calls"].includes(reason)) {
      throw new Failure("invalid-reply", `the model has stopped without a whole answer, for the reason "${reason}"`);
    }
    conversation.add(question, ...replies);
    return text;
  } catch (error) {
    // The model must also learn of a turn that has failed after a tool's call, since that may have booked a trip.
    if (replies.some(({ role }) => role === "tool")) {
      conversation.add(question, ...replies, { role: "assistant", content: "(I could not finish this answer.)" });
    }
    throw error;
  }
}

function toolsOf(ctx: Context) {
  return {
    forecast: tool({
      description: "Gives the weather forecast for a city.",
      inputSchema: City,
      // This is a step's body, so it may call `fetch`.
      execute: ({ city }) => `It is sunny in ${city}.`,
    }),
    book: tool({
      description: "Books a trip to a city, if the user approves.",
      inputSchema: City,
      // This is handler code, so it may wait for days, and have steps of its own.
      execute: async ({ city }, { abortSignal }) => {
        if (!(await isApproved(ctx, `Book a trip to ${city}?`, abortSignal))) return "The trip was not approved.";
        return ctx.step("book", () => `Your trip to ${city} is booked.`);
      },
    }),
  };
}

/** The page shows the prompt, and so does `stepwell inbox`. Each has its own event, so no answer approves another. */
async function isApproved(ctx: Context, prompt: string, signal: AbortSignal | undefined): Promise<boolean> {
  const type = `approval-${crypto.randomUUID()}`;
  const show = (text: string | null) => {
    ctx.setState(type, text);
    ctx.reportStatus(text ? "Waiting for an approval" : "Answering");
  };
  show(prompt);
  // If another tool's error ends the turn meanwhile, this wait is abandoned.
  signal?.addEventListener("abort", () => show(null));
  const event = await ctx.waitForEvent(type, { name: "approval", prompt, timeout: "3d" });
  show(null);
  return event?.payload === true;
}

function modelOf(ctx: Context): LanguageModel {
  const model = ctx.config("model");
  if (!model) return cannedModel;
  const baseURL = ctx.config("api") ?? "https://api.openai.com/v1";
  // The host fills the key in as a request leaves, so the handler never sees it.
  return createOpenAICompatible({ name: "api", baseURL, apiKey: "{{secret:model-key}}", includeUsage: true })(model);
}
