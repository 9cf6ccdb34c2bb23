// Work of the kind that users have. Stepwell's handler and Restate's service both run this file, each with its own `Durable`.

import OpenAI from "openai";
import { z } from "zod";

export interface Durable {
  step<T>(name: string, body: () => T | Promise<T>): Promise<T>;
  /** Returns an address for the approval, and a function that waits for it. */
  approval(): { address: string; wait(): Promise<unknown> };
}

const Line = z.object({
  sku: z.string().regex(/^[A-Z]+-\d+$/),
  title: z.string().min(1),
  quantity: z.int().positive(),
  cents: z.int().nonnegative(),
});
const Order = z.object({ id: z.string(), email: z.email(), lines: z.array(Line).min(1) });
const Approval = z.object({ approved: z.boolean() });

/** Each of the three requests carries the order, and each reply has it again. */
export async function order(durable: Durable, shop: string, input: unknown): Promise<unknown> {
  const order = Order.parse(input);
  const cents = order.lines.reduce((sum, line) => sum + line.quantity * line.cents, 0);
  const call = (path: string, more?: object) =>
    durable.step(path, async () => {
      const body = JSON.stringify({ order, ...more });
      const reply = await fetch(`${shop}/${path}`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body,
      });
      if (!reply.ok) throw new Error(`${path}: ${reply.status}`);
      return (await reply.json()) as { receipt: string };
    });

  const reserved = await call("reserve");
  const approval = durable.approval();
  const charged = await call("charge", { cents, approveAt: approval.address });
  if (!Approval.parse(await approval.wait()).approved) return null;
  const shipped = await call("ship");
  return { cents, receipts: [reserved.receipt, charged.receipt, shipped.receipt] };
}

const TOOLS: OpenAI.ChatCompletionTool[] = [
  {
    type: "function",
    function: {
      name: "look_up",
      description: "Returns a page of the shop's handbook",
      parameters: { type: "object", properties: { page: { type: "integer" } }, required: ["page"] },
    },
  },
];

/** A turn is a call of the model with the whole conversation, and then a step for each tool that the model asks for. */
export async function agent(durable: Durable, baseURL: string, question: string): Promise<unknown> {
  const openai = new OpenAI({ baseURL, apiKey: "none", maxRetries: 0 });
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "user", content: question }];
  for (;;) {
    const message = await durable.step("model", async () => {
      const { choices } = await openai.chat.completions.create({ model: "mock", messages, tools: TOOLS });
      return choices[0].message;
    });
    messages.push(message);
    if (!message.tool_calls?.length) return message.content;
    for (const call of message.tool_calls) {
      if (call.type !== "function") throw new Error(`an unknown kind of tool: ${call.type}`);
      const { page } = JSON.parse(call.function.arguments);
      const content = await durable.step("look_up", () => `Page ${page} says that returns are free. `.repeat(8));
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
}
