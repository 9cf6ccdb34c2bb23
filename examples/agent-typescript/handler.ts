// An agent that answers a question, calling tools until the model has no more use for them.
// Each model call and each tool call is a step, so a crash never pays for one twice.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { handler } from "@stepwell/sdk";
import { durable } from "@stepwell/sdk/ai";
import { isStepCount, streamText, tool } from "ai";
import { z } from "zod";

const forecast = tool({
  description: "Gives the weather forecast for a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `Sunny in ${city}`,
});

export default handler(async (ctx, prompt: string) => {
  // The host fills in the key.
  const api = { name: "api", baseURL: ctx.config("api") ?? "", apiKey: "{{secret:model-key}}", includeUsage: true };
  const model = createOpenAICompatible(api)(ctx.config("model") ?? "");
  return streamText(durable(ctx, { model, prompt, tools: { forecast }, stopWhen: isStepCount(10) })).text;
});
