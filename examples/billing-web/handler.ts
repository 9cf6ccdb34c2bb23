// The public side of examples/billing. It takes Stripe's webhooks, and serves each customer's page.
// Anyone can call it, so it checks a signature or a login before it does anything else. Until then nothing is stored.

import { type Context, Failure, handler, type WebhookReply, type WebhookRequest } from "@stepwell/sdk";
import Stripe from "stripe";
import { loggedInCustomer } from "./login.ts";
import { page, type Subscription } from "./page.ts";

/** The message of another failure may be Stripe's, and is not meant for customers. */
const NOTICES = new Map([
  ["card_declined", "Your card was declined, so your plan has not changed."],
  ["unknown-plan", "There is no such plan."],
  ["no-subscription", "You have no subscription to change."],
  ["timeout", "The change is taking a while. Look again in a minute."],
]);

export default handler(async (ctx, request: WebhookRequest): Promise<WebhookReply> => {
  const signature = request.headers["stripe-signature"];
  if (signature !== undefined) return takeEvent(ctx, request.body ?? "", signature);

  const login = request.query.login ?? "";
  const customer = await ctx.step("log-in", ({ secret }) => loggedInCustomer(login, secret("login-key")));
  if (!customer) return { status: 401, body: "This link is wrong or has expired." };
  const notice = request.method === "POST" ? await changePlan(ctx, customer, request.body ?? "") : "";
  const headers = { "content-type": "text/html; charset=utf-8", "cache-control": "no-store" };
  return { status: 200, headers, body: page(await subscriptionOf(ctx, customer), notice) };
});

async function takeEvent(ctx: Context, body: string, signature: string): Promise<WebhookReply> {
  const event = await ctx.step("verify", ({ secret }) => verified(body, signature, secret("stripe-webhook")));
  if (!event) return { status: 400, body: "The signature is wrong or too old." };
  if (event.type.startsWith("customer.subscription.")) {
    const customer = (event.data.object as { customer: string }).customer;
    // The key drops a second delivery. The payload has only what is the same in each.
    const options = { start: { handler: "billing", input: customer }, idempotencyKey: event.id };
    await ctx.sendEvent(runOf(customer), "stripe", event.type, options);
  }
  return { status: 204 };
}

function verified(body: string, signature: string, key: string): Stripe.Event | null {
  try {
    return Stripe.webhooks.constructEvent(body, signature, key);
  } catch (error) {
    if (error instanceof Stripe.errors.StripeSignatureVerificationError) return null;
    throw error;
  }
}

/** Returns what to tell the customer. */
async function changePlan(ctx: Context, customer: string, body: string): Promise<string> {
  const form = new URLSearchParams(body);
  const plan = form.get("plan");
  // A reload sends the form again, and with this key it gets the first answer and changes nothing.
  const idempotencyKey = `${form.get("form")}:${plan}`;
  try {
    await ctx.ask(runOf(customer), "change-plan", plan, { idempotencyKey, timeout: "15s" });
    return "Your plan was changed.";
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return NOTICES.get(error.code) ?? "Your plan could not be changed.";
  }
}

async function subscriptionOf(ctx: Context, customer: string): Promise<Subscription | undefined> {
  try {
    return (await ctx.getState<{ subscription?: Subscription }>(runOf(customer))).subscription;
  } catch (error) {
    if (error instanceof Failure && error.code === "run-not-found") return undefined;
    throw error;
  }
}

function runOf(customer: string): string {
  return `billing-${customer}`;
}
