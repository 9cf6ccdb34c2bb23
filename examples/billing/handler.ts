// Keeps one customer's subscription, and publishes it as state. examples/billing-web starts the run, and passes it
// Stripe's webhooks and the customer's wishes. README.md shows how to try them.

import { type Context, Failure, handler } from "@stepwell/sdk";
import Stripe from "stripe";

const PRICES = new Map([
  ["basic", "price_basic"],
  ["pro", "price_pro"],
]);
/** After this many the run continues as new, so that a replay stays short for years. */
const EVENTS_PER_JOURNAL = 100;

export default handler(async (ctx, customer: string) => {
  // Otherwise a slow read could be published after a change of plan, and undo it on the page.
  const inTurn = oneAtATime();
  ctx.onAsk("change-plan", (plan: string) => inTurn(() => changePlan(ctx, customer, plan)));
  for (let count = 0; count < EVENTS_PER_JOURNAL; count++) {
    // Stripe's events come in any order, and their times count only whole seconds. So an event is only a reason to
    // read what is true now.
    await ctx.waitForEvent("stripe");
    await inTurn(async () => publish(ctx, await refresh(ctx, customer)));
  }
  await ctx.finishAsks();
  ctx.continueAsNew(customer);
});

/** No error, not even a revoked key, may end the run. It blocks instead, until someone resumes it. */
function refresh(ctx: Context, customer: string) {
  const retry = (error: Error): never => {
    throw new Failure("stripe-failed", error.message, { retryable: true });
  };
  return ctx.step("refresh", () => latest(ctx, customer).catch(retry), { attempts: 10, onExhausted: "block" });
}

/** A step's failure refuses the ask with Stripe's code, such as `card_declined`. */
async function changePlan(ctx: Context, customer: string, plan: string) {
  const price = PRICES.get(plan);
  if (!price) throw new Failure("unknown-plan", "there is no such plan");
  const current = await ctx.step("read", () => latest(ctx, customer));
  if (!current || current.status === "canceled") throw new Failure("no-subscription", "there is no subscription");
  const change: Stripe.SubscriptionUpdateParams = {
    items: [{ id: current.item, price }],
    proration_behavior: "always_invoice",
    payment_behavior: "error_if_incomplete",
  };
  const changed = await ctx.step("change", async ({ key }) =>
    summary(await stripe(ctx).subscriptions.update(current.id, change, { idempotencyKey: key })),
  );
  publish(ctx, changed);
  return { plan: changed.plan };
}

function publish(ctx: Context, subscription: ReturnType<typeof summary> | null): void {
  if (!subscription) return;
  const { plan, status, description } = subscription;
  ctx.setState("subscription", { plan, status, description, plans: [...PRICES.keys()] });
}

async function latest(ctx: Context, customer: string) {
  const [newest] = (await stripe(ctx).subscriptions.list({ customer, status: "all", limit: 1 })).data;
  return newest ? summary(newest) : null;
}

function summary({ id, status, description, items }: Stripe.Subscription) {
  const { id: item, price } = items.data[0] as Stripe.SubscriptionItem;
  const plan = [...PRICES].find(([, known]) => known === price.id)?.[0] ?? price.id;
  return { id, item, plan, status, description };
}

/** The host fills in the key, and the step does the retrying. */
function stripe(ctx: Context): Stripe {
  const api = new URL(ctx.config("api") ?? "");
  const protocol = api.protocol === "http:" ? "http" : "https";
  const port = api.port || (protocol === "http" ? 80 : 443);
  return new Stripe("{{secret:stripe-key}}", { protocol, host: api.hostname, port, maxNetworkRetries: 0 });
}

function oneAtATime(): <T>(work: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const result = last.then(work, work);
    last = result;
    return result;
  };
}
