// An agent that answers one question, calling tools until the model has no more use for them.
// Each model call and each tool call is a step, so a crash never pays for one twice.

import { type Context, Failure, handler } from "@stepwell/sdk";
import OpenAI from "openai";
import { z } from "zod";

type Message = OpenAI.ChatCompletionMessageParam;

const MOST_TURNS = 10;
const Forecast = z.object({ city: z.string() });
const tools: OpenAI.ChatCompletionTool[] = [
  { type: "function", function: { name: "forecast", parameters: z.toJSONSchema(Forecast) } },
];

export default handler(async (ctx, question: string) => {
  const messages: Message[] = [{ role: "user", content: question }];
  for (let turn = 0; turn < MOST_TURNS; turn++) {
    const reply = await ctx.step("model", () => ask(ctx, messages));
    if (!reply.tool_calls?.length) return reply.content;
    const answers = reply.tool_calls.map(async (call): Promise<Message> => {
      const content = await ctx.step("forecast", () => forecast(call.function.arguments));
      return { role: "tool", tool_call_id: call.id, content };
    });
    messages.push(reply, ...(await Promise.all(answers)));
  }
  throw new Failure("no-answer", `the model still called tools after ${MOST_TURNS} turns`);
});

async function ask(ctx: Context, messages: Message[]) {
  // The host fills in the key, and the step does the retrying.
  const client = new OpenAI({ baseURL: ctx.config("api"), apiKey: "{{secret:model-key}}", maxRetries: 0 });
  const stream = client.chat.completions.stream({ model: ctx.config("model") ?? "", messages, tools });
  const { role, content, tool_calls = [] } = await stream.finalMessage();
  const calls = tool_calls.filter((call) => call.type === "function");
  return { role, content, ...(calls.length > 0 && { tool_calls: calls }) };
}

function forecast(given: string): string {
  return `Sunny in ${Forecast.parse(JSON.parse(given)).city}`;
}
