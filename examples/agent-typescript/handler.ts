// An agent that answers a question, calling tools until the model has no more use for them. With no input it holds a
// chat, whose questions are events: examples/agent-page is its page.
// Each model call and each tool call is a step, so a crash never pays for one twice.

import { type Attempt, type Context, Failure, handler } from "@stepwell/sdk";
import OpenAI from "openai";
import { z } from "zod";

type Message = OpenAI.ChatCompletionMessageParam;

const MOST_TURNS = 10;
const MOST_QUESTIONS = 50;
const Forecast = z.object({ city: z.string() });
const tools: OpenAI.ChatCompletionTool[] = [
  { type: "function", function: { name: "forecast", parameters: z.toJSONSchema(Forecast) } },
];

export default handler((ctx, question: string | null) =>
  question === null ? chat(ctx) : answer(ctx, "model", [{ role: "user", content: question }]),
);

/** Each exchange is published under the name of its model's steps, by which a page knows whose chunks it reads. */
async function chat(ctx: Context): Promise<null> {
  const messages: Message[] = [];
  for (let number = 1; number <= MOST_QUESTIONS; number++) {
    const event = await ctx.waitForEvent<string>("question", { timeout: "1d" });
    if (!event) break;
    const name = `model-${number}`;
    const question = event.payload;
    ctx.setState(name, { number, question });
    ctx.reportStatus(`Answering question ${number}`);
    messages.push({ role: "user", content: question });
    ctx.setState(name, { number, question, answer: await answer(ctx, name, messages) });
    ctx.reportStatus(`Answered question ${number}`);
  }
  return null;
}

/** Adds the model's and the tools' messages to the list. */
async function answer(ctx: Context, name: string, messages: Message[]): Promise<string | null> {
  for (let turn = 0; turn < MOST_TURNS; turn++) {
    const reply = await ctx.step(name, (attempt) => ask(ctx, attempt, messages));
    messages.push(reply);
    if (!reply.tool_calls?.length) return reply.content;
    const answers = reply.tool_calls.map(async (call): Promise<Message> => {
      const content = await ctx.step("forecast", () => forecast(call.function.arguments));
      return { role: "tool", tool_call_id: call.id, content };
    });
    messages.push(...(await Promise.all(answers)));
  }
  throw new Failure("no-answer", `the model still called tools after ${MOST_TURNS} turns`);
}

async function ask(ctx: Context, attempt: Attempt, messages: Message[]) {
  // The host fills in the key, and the step does the retrying.
  const client = new OpenAI({ baseURL: ctx.config("api"), apiKey: "{{secret:model-key}}", maxRetries: 0 });
  const stream = client.chat.completions.stream({ model: ctx.config("model") ?? "", messages, tools });
  stream.on("content", (text) => attempt.emit(text));
  const { role, content, tool_calls = [] } = await stream.finalMessage();
  const calls = tool_calls.filter((call) => call.type === "function");
  return { role, content, ...(calls.length > 0 && { tool_calls: calls }) };
}

function forecast(given: string): string {
  return `Sunny in ${Forecast.parse(JSON.parse(given)).city}`;
}
