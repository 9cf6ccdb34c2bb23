// Uses most of the SDK. The handler is also its own child, which continues as new until `rounds` is 0.

import { type Attempt, type Context, ensureOk, Failure, handler, type StepOptions } from "@stepwell/sdk";

async function charge(item: string, attempt: Attempt) {
  const request = { method: "POST", headers: { "idempotency-key": attempt.key }, body: JSON.stringify(item) };
  const receipt = await (await ensureOk(fetch("https://shop.example/charge", request))).json();
  const stock = await fetch(new URL("/stock", "https://shop.example"));
  attempt.reportUsage("cents", 42);
  attempt.emit("charged");
  return [receipt, stock.status, await stock.text(), attempt.number, attempt.secret("key")];
}

function refuse(): never {
  throw new Failure("refused", "no", { details: [1] });
}

export default handler(async (ctx: Context, { item, rounds }: { item: string; rounds?: number }) => {
  const { id, handler: name, namespace, parent } = ctx.info();
  if (rounds === 0) return [parent, (await ctx.waitForEvent("go")).payload];
  if (rounds) ctx.continueAsNew({ rounds: rounds - 1 });
  ctx.reportStatus("charging");
  ctx.reportProgress("order", 1, 2);
  ctx.reportUsage("orders", 1);
  const retries: StepOptions = { attempts: 2, delay: "1h", backoff: 2, timeout: 3_600_000, onExhausted: "block" };
  const options = { ...retries, fingerprint: item, interruptOn: "stop" };
  const paid = await ctx.step("charge", (attempt) => charge(item, attempt), options);
  const failure: Failure = await ctx.step("refuse", refuse).catch((error) => error);
  const double = (number: number) => ctx.step("double", () => number * 2);
  const doubled = await Promise.all([ctx.map([1, 2], 1, double), double(3)]);
  const stored = await ctx.step("values", () => ({ date: new Date(0), big: 2n ** 60n }));

  const asking = ctx.waitForEvent<boolean>("approval", { name: "ask", prompt: "Ship it?" });
  const winner = await ctx.race([asking, (ctx) => ctx.sleep("deadline", "2d")]);
  if (winner.index !== 0) throw new Error("too late");
  const notes = await ctx.takeEvents<string>("note", { limit: 5 });
  const missing = await ctx.waitForEvent("never", { timeout: "1h" });
  await ctx.sleepUntil("until", winner.result.acceptedAt.getTime() + 7_200_000);
  await new Promise((resolve) => setTimeout(resolve, 1000));

  const child = await ctx.startChild(name, { rounds: 1 }, { id: "kid", labels: { a: "b" }, budget: { cents: 9 } });
  await ctx.sendEvent(child, "go", 7);
  const output = await ctx.awaitChild(child);
  const hook = await ctx.createHook("called", { keyHeader: "x-delivery" });
  await ctx.publish("shipped", item);

  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode("é"));
  const query = new URLSearchParams({ q: "a é" }).toString();
  return {
    info: [id, name, namespace, ctx.config("currency"), ctx.patched("new"), hook.includes("/hooks/")],
    steps: [paid, ...doubled, stored.date, typeof stored.big, String(stored.big)],
    failure: [failure instanceof Failure, failure.code, failure.message, failure.retryable, failure.details],
    events: [winner.result.payload, notes[0]?.payload, missing],
    child: [child, output],
    web: [btoa(String.fromCharCode(...new Uint8Array(digest))), query, structuredClone([1])],
    now: new Date().toISOString().slice(0, 19),
    random: [Math.random(), crypto.randomUUID()],
  };
});
