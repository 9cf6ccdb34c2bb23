// Checks a request's signature in a step, and passes a good request on to the run `total` as an ask.

import { createHmac } from "node:crypto";
import { handler, type WebhookReply, type WebhookRequest } from "@stepwell/sdk";

export default handler(async (ctx, { body, query }: WebhookRequest): Promise<WebhookReply> => {
  const signature = await ctx.step("sign", (attempt) =>
    createHmac("sha256", attempt.secret("key"))
      .update(body ?? "")
      .digest("hex"),
  );
  if (query.signature !== signature) return { status: 401 };
  return { status: 200, body: await ctx.ask("total", "add", 1) };
});
