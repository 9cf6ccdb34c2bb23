// An agent with a chat page. Try it with `stepwell run .`, or start `stepwell dev .` and open
// http://127.0.0.1:7230/webhooks/{{name}}. agent.ts has the agent, and web.ts serves the page.

import { type Attempt, type Context, Failure, handler, type WebhookRequest } from "@stepwell/sdk";
import { Conversation, type SavedConversation } from "@stepwell/sdk/ai";
import { answer } from "./agent.ts";
import { serve } from "./web.ts";

/** How many earlier turns the model and the page get. */
const KEEP = 20;
/** Left uncaught, these block the run until you have fixed the code and resumed it. */
const BUGS = ["bug", "in-body", "invalid-name", "invalid-option", "queue-denied", "too-many-pending"];
/** Left uncaught, these would fail the run, and so end the chat. */
const OTHER_MISTAKES = ["handler-not-found", "http-denied", "invalid-json", "secret-denied"];

interface Chat {
  turns: number;
  saved?: SavedConversation;
}

export default handler(async (ctx, input: string | WebhookRequest | Chat | null) => {
  if (input === null || typeof input === "string") {
    return answer(ctx, "model", input ?? "Will it rain in Oslo?", new Conversation(ctx));
  }
  if (typeof input === "object" && "method" in input) return serve(ctx, input);
  if (typeof input === "object" && "turns" in input) return chat(ctx, input);
  throw new Failure("invalid-input", "the input is a question, as a JSON string");
});

/** Each turn is published under the name of its model's steps, by which the page knows whose tokens it reads. */
async function chat(ctx: Context, { turns, saved }: Chat): Promise<null> {
  const conversation = new Conversation(ctx, { saved, keep: KEEP });
  while (!conversation.shouldContinueAsNew) {
    const event = await ctx.waitForEvent("question", { timeout: "7d" });
    if (!event) return null;
    const turn = { number: ++turns, question: String(event.payload) };
    const name = `model-${turn.number}`;
    ctx.setState(`model-${turn.number - KEEP - 1}`, null);
    ctx.setState(name, turn);
    ctx.reportStatus(`Answering question ${turn.number}`);
    try {
      ctx.setState(name, { ...turn, answer: await answer(ctx, name, turn.question, conversation) });
    } catch (error) {
      if (!(error instanceof Failure) || error.code === "cancelled" || BUGS.includes(error.code)) throw error;
      console.error(error.message);
      const isKeyWrong = (error.details as { status?: number } | undefined)?.status === 401;
      if (isKeyWrong || OTHER_MISTAKES.includes(error.code)) await blockUntilResumed(ctx, error);
      ctx.setState(name, { ...turn, error: `The agent could not answer (${error.code}).` });
    }
    ctx.reportStatus(`Answered question ${turn.number}`);
  }
  // The run starts again from the top, so a replay stays short however long the chat gets. It also moves to the
  // current version, which must therefore accept this input.
  return ctx.continueAsNew({ turns, saved: await conversation.save() }, { latestVersion: true });
}

/** The journal keeps the failure, so no fix can save the turn. The second attempt, which a resume gives, moves on. */
async function blockUntilResumed(ctx: Context, { code, message }: Failure): Promise<void> {
  const failOnce = ({ number }: Attempt) => {
    if (number === 1) throw new Failure(code, message, { retryable: true });
  };
  await ctx.step("mistake", failOnce, { attempts: 1, onExhausted: "block" });
}
