// A chat page for examples/agent-typescript. Deploy both, and open http://127.0.0.1:7230/webhooks/agent-page.
//
// The page makes up a secret key, and the run's id is its hash. So a chat is open only to those who have the page's
// whole URL. But anyone can start a chat: before you use a model that costs money, check a login as examples/billing-web does.

import { type Context, Failure, handler, type WebhookReply, type WebhookRequest } from "@stepwell/sdk";
import page from "./page.html" with { type: "text" };

const LONGEST_QUESTION = 4000;
/** The page is sandboxed, so even its own requests come from another origin. */
const CORS = { "access-control-allow-origin": "*" };

export default handler(async (ctx, request: WebhookRequest): Promise<WebhookReply> => {
  if (request.method !== "POST") {
    return { status: 200, headers: { "content-type": "text/html; charset=utf-8" }, body: page };
  }
  return { ...(await serve(ctx, new URLSearchParams(request.body ?? ""))), headers: CORS };
});

/** Sends the form's question, if it has one, and replies with the chat so far and a link to its stream. */
async function serve(ctx: Context, form: URLSearchParams): Promise<WebhookReply> {
  const key = form.get("key") ?? "";
  const question = form.get("question");
  if (!/^[0-9a-f]{32}$/.test(key)) return { status: 400, body: "This is not a chat's address." };
  if (question && question.length > LONGEST_QUESTION) return { status: 400, body: "The question is too long." };
  const run = `chat-${await sha256(key)}`;
  try {
    if (question) await ctx.sendEvent(run, "question", question, { start: { handler: "agent-typescript" } });
    return { status: 200, body: { exchanges: await ctx.getState(run), link: await ctx.createLink(run) } };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (error.code === "run-not-found") return { status: 200, body: { exchanges: {}, link: null } };
    if (error.code === "run-ended") return { status: 409, body: "This chat has ended." };
    throw error;
  }
}

async function sha256(text: string): Promise<string> {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
