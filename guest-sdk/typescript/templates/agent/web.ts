// Serves the chat page, and passes its questions and approvals on to the chat's run.
//
// The page makes up a secret key, and the run's id is its hash. So a chat is open only to those who have the page's
// whole URL. But anyone can start a chat: check a login here before you use a model that costs money.

import { type Context, Failure, type WebhookReply, type WebhookRequest } from "@stepwell/sdk";
import page from "./page.html" with { type: "text" };

const LONGEST_QUESTION = 4000;
/** The page is sandboxed, so even its own requests come from another origin. */
const CORS = { "access-control-allow-origin": "*" };

export async function serve(ctx: Context, request: WebhookRequest): Promise<WebhookReply> {
  if (request.method !== "POST") {
    return { status: 200, headers: { "content-type": "text/html; charset=utf-8" }, body: page };
  }
  return { ...(await serveForm(ctx, new URLSearchParams(request.body ?? ""))), headers: CORS };
}

/** Sends the form's question or approval, if it has one, and replies with the chat's state and a link to its stream. */
async function serveForm(ctx: Context, form: URLSearchParams): Promise<WebhookReply> {
  const { key = "", id = "", question, approval, approved } = Object.fromEntries(form);
  if (!/^[0-9a-f]{32}$/.test(key)) return { status: 400, body: "This is not a chat's address." };
  if (question && !/^[0-9a-f]{32}$/.test(id)) return { status: 400, body: "The question has no id." };
  if (question && question.length > LONGEST_QUESTION) return { status: 400, body: "The question is too long." };
  if (approval && !/^approval-[0-9a-f-]{36}$/.test(approval)) return { status: 400, body: "This is not an approval." };
  const run = `chat-${await sha256(key)}`;
  const start = { handler: ctx.info().handler, input: { turns: 0 } };
  try {
    if (question) await ctx.sendEvent(run, "question", question, { start, idempotencyKey: id });
    if (approval) await ctx.sendEvent(run, approval, approved === "true", { name: "approval" });
    // The page gets the whole state, so keep out of it whatever the user must not see, such as an approver's token.
    return { status: 200, body: { state: await ctx.getState(run), link: await ctx.createLink(run) } };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (error.code === "run-not-found") return { status: 200, body: { state: {}, link: null } };
    if (error.code === "idempotency-conflict") return { status: 409, body: "Another question has this id." };
    if (error.code === "run-ended") return { status: 409, body: "This chat has ended." };
    throw error;
  }
}

async function sha256(text: string): Promise<string> {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
