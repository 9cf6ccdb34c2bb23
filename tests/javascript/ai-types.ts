// `durable` keeps the AI SDK's types. `npm run check` compiles this with both versions of `ai`, and nothing runs it.

import type { Context } from "@stepwell/sdk";
import { attemptOf, Conversation, durable } from "@stepwell/sdk/ai";
import { generateText, hasToolCall, type LanguageModel, Output, streamText, ToolLoopAgent, tool } from "ai";
import { z } from "zod";

declare const ctx: Context;
declare const model: LanguageModel;

const City = z.object({ city: z.string() });
const tools = { key: tool({ inputSchema: City, execute: ({ city }, options) => city + attemptOf(options).key }) };
const output = Output.object({ schema: City });

const generated = await generateText(durable(ctx, { model, tools, output, prompt: "Hi", toolChoice: "required" }));
export const city: string = generated.output.city;
export const key: string | undefined = generated.staticToolResults[0]?.output;
// @ts-expect-error The output has no such field.
generated.output.country;

const conversation = new Conversation(ctx, { keep: 5 });
const streamed = streamText(
  durable(
    ctx,
    {
      model,
      tools,
      messages: conversation.messages,
      prepareStep: ({ stepNumber }) => (stepNumber > 2 ? { model, activeTools: ["key"] } : undefined),
      onStepFinish: ({ staticToolResults }) => console.log(staticToolResults[0]?.output.length),
    },
    { model: { name: "answer", attempts: 3 }, tools: { key: "handler-code" } },
  ),
);
conversation.add({ role: "user", content: "Hi" }, ...(await streamed.response).messages);

const agent = new ToolLoopAgent(durable(ctx, { model, tools, output }, { tools: { key: { timeout: "5s" } } }));
export const fromAgent: string = (await agent.generate({ prompt: "Hi" })).output.city;

const instructed = new ToolLoopAgent(
  durable(ctx, {
    model,
    tools,
    stopWhen: hasToolCall("key"),
    callOptionsSchema: City,
    prepareCall: ({ options, ...settings }) => ({ ...settings, instructions: options.city }),
  }),
);
await instructed.generate({ prompt: "Hi", options: { city: "Oslo" } });

// @ts-expect-error The settings have no such tool.
durable(ctx, { model, tools }, { tools: { typo: "handler-code" } });
