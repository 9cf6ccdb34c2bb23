// Bills an order. A handler cannot open a socket to PostgreSQL, so a worker keeps the invoices: see worker/worker.mjs.
//
//   stepwell run examples/invoice --detach --id order-1 --input '{"customer": "Ada", "item": "lamp", "cents": 4200}'
//   stepwell send order-1 paid

import { type CallOptions, handler } from "@stepwell/sdk";

interface Order {
  customer: string;
  item: string;
  cents: number;
}

/** A worker that dies is noticed within three seconds. If the database stays down, the run blocks until it is resumed. */
const BACKEND: CallOptions = { queue: "backend", heartbeat: "3s", timeout: "30s", onExhausted: "block" };

export default handler(async (ctx, order: Order) => {
  const { number } = await ctx.call<{ number: number }>("saveInvoice", order, BACKEND);
  const payment = await ctx.waitForEvent("paid", { timeout: "30d" });
  const status = payment ? "paid" : "overdue";
  await ctx.call("setStatus", { number, status }, BACKEND);
  return { number, status };
});
