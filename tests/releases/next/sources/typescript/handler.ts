// Uses what the SDK gained in release 2. By its input, the handler is an order, an account or a webhook.

import {
  type Attempt,
  type BlobHandle,
  type CallOptions,
  type Context,
  Failure,
  handler,
  type Start,
  type WebhookReply,
  type WebhookRequest,
} from "@stepwell/sdk";

const ACCOUNT: Start = { handler: "frozen", input: {}, labels: { kind: "account" }, priority: 5 };

/** Adds up the amounts that it is asked to, until the event `close`. */
async function account(ctx: Context): Promise<number> {
  let total = 0;
  ctx.onAsk("add", async (amount: number) => {
    if (amount === 0) throw new Failure("nothing", "the amount is 0");
    total += await ctx.step("book", () => amount);
    ctx.setState("total", total);
    return total;
  });
  await ctx.waitForEvent("close");
  await ctx.finishAsks();
  return total;
}

async function webhook(ctx: Context, { method, headers, query, body }: WebhookRequest): Promise<WebhookReply> {
  const isSigned = await ctx.step("verify", (attempt) => headers["x-signature"] === attempt.secret("key"));
  if (!isSigned) return { status: 401, body: "forged" };
  const { amount } = JSON.parse(body ?? "{}");
  const total = await ctx.ask<number>(query.account ?? "", "add", amount, { start: ACCOUNT });
  return { status: 200, headers: { "x-method": method }, body: { total } };
}

function endless({ signal }: Attempt): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, 60_000);
    signal.addEventListener("abort", () => clearTimeout(timer));
  });
}

async function price(ctx: Context, item: string): Promise<number> {
  const options = { throttle: "shop", throttleKey: item };
  const cents = await ctx.step("price", async () => (await fetch("https://shop.example/old")).json(), options);
  return ctx.step("check", () => Number(cents));
}

async function order(ctx: Context, item: string) {
  ctx.setLabel("item", item);
  ctx.setState("draft", true);
  const { index, result } = await ctx.race([(ctx) => ctx.step("endless", endless), (ctx) => price(ctx, item)]);

  const written = await ctx.step("write", (attempt) => attempt.putBlob(`${item},4.20`, { type: "text/csv" }));
  const options: CallOptions = { queue: "backend", heartbeat: "10s", attempts: 2, delay: "1s" };
  const printed = await ctx.call<BlobHandle>("print", written, options);
  const read = await ctx.step("read", async (attempt) => (await attempt.getBlob(printed, { range: [5, 9] })).text());

  const reply = await ctx.ask("peer", "add", 5, { start: ACCOUNT, idempotencyKey: "once", timeout: "1h" });
  const state = await ctx.getState("peer");
  await ctx.sendEvent("peer", "close", null, { idempotencyKey: "close" });
  const link = await ctx.createLink("peer", { ttl: "1h" });
  const hook = await ctx.createHook("approved", { once: true });
  ctx.setLabel("item", null);
  ctx.setState("draft", null);
  return {
    winner: [index, result],
    blobs: [written, read],
    peer: [reply, state],
    urls: [link.includes("/links/"), hook.includes("/hooks/")],
    total: await account(ctx),
  };
}

export default handler((ctx: Context, input: WebhookRequest | { item?: string }): Promise<unknown> => {
  if ("method" in input) return webhook(ctx, input);
  return input.item ? order(ctx, input.item) : account(ctx);
});
