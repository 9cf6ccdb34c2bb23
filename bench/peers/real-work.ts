/** An order and an agent, as in tests/handlers/typescript/bench-work, with the shop and the model that they call. */

import { deepStrictEqual, strictEqual } from "node:assert";
import type { System } from "./systems.ts";

const TURNS = 20;
/** By then the run is waiting for it. */
const APPROVAL_MS = 20;

/** With its 100 lines, the order is 10 KB of JSON. */
const LINES = Array.from({ length: 100 }, (_, line) => ({
  sku: `LAMP-${1000 + line}`,
  title: `A desk lamp with a linen shade, in finish ${line}`,
  quantity: 1 + (line % 3),
  cents: 4200,
}));
const CENTS = LINES.reduce((sum, line) => sum + line.quantity * line.cents, 0);

let orders = 0;
const approvers = new Map<string, (address: string) => void>();

function shop(path: string, body: string): unknown {
  const { order, approveAt } = JSON.parse(body);
  strictEqual(order.lines.length, LINES.length);
  if (approveAt) approvers.get(order.id)?.(approveAt);
  return { receipt: `${path} ${order.id}`, order };
}

/** It asks for a tool in every turn but the last, and then says how many messages it was given. */
function model(body: string): unknown {
  const given: number = JSON.parse(body).messages.length;
  const turn = (given + 1) / 2;
  const call = { id: `call_${turn}`, type: "function", function: { name: "look_up", arguments: `{"page":${turn}}` } };
  const message =
    turn < TURNS ? { content: "Let me read on. ".repeat(12), tool_calls: [call] } : { content: `${given} messages` };
  return {
    id: `chatcmpl-${turn}`,
    object: "chat.completion",
    created: 0,
    model: "mock",
    choices: [
      { index: 0, finish_reason: turn < TURNS ? "tool_calls" : "stop", message: { role: "assistant", ...message } },
    ],
    usage: { prompt_tokens: 60 * given, completion_tokens: 60, total_tokens: 60 * given + 60 },
  };
}

export function answer(path: string, body: string): unknown {
  return path === "/chat/completions" ? model(body) : shop(path, body);
}

export async function order(system: System, url: string): Promise<void> {
  const id = `order-${orders++}`;
  const charged = Promise.withResolvers<string>();
  approvers.set(id, (address) => setTimeout(charged.resolve, APPROVAL_MS, address));
  const [output] = await Promise.all([
    system.work?.run("order", url, { id, email: "buyer@example.com", lines: LINES }),
    charged.promise.then((address) => system.work?.approve(address, { approved: true })),
  ]);
  approvers.delete(id);
  deepStrictEqual(output, { cents: CENTS, receipts: ["/reserve", "/charge", "/ship"].map((path) => `${path} ${id}`) });
}

export async function agent(system: System, url: string): Promise<void> {
  strictEqual(await system.work?.run("agent", url, "May I return a lamp?"), `${2 * TURNS - 1} messages`);
}
