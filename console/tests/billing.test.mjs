// examples/billing and examples/billing-web, against the mock of Stripe.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import Stripe from "stripe";
import { pageTest } from "./example.mjs";

const WEBHOOK_SECRET = "whsec_test";
const LOGIN_KEY = "login-key";
const MARKUP = `<img src=x onerror="document.title='run'"> & 'blå'`;

const seconds = () => Math.floor(Date.now() / 1000);

async function setUp(t, host) {
  const mock = spawn("python3", ["examples/mocks/stripe_api.py", "0"], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => mock.kill());
  const api = new URL(
    String((await once(mock.stdout, "data"))[0])
      .trim()
      .split(" ")
      .at(-1),
  );
  const stripe = new Stripe("open-sesame", { protocol: "http", host: api.hostname, port: api.port, telemetry: false });
  await host.setSecret("stripe-key", { value: "open-sesame", origins: [api.origin] });
  await host.setSecret("stripe-webhook", { value: WEBHOOK_SECRET, readers: ["billing-web"] });
  await host.setSecret("login-key", { value: LOGIN_KEY, readers: ["billing-web"] });
  host.deployExample("billing", "--allow-http", api.origin, "--config", `api=${api.origin}`);
  host.deployExample("billing-web");
  const url = `${host.url}/webhooks/billing-web`;

  return {
    stripe,
    subscribe: (customer, more) =>
      stripe.subscriptions.create({ customer, items: [{ price: "price_basic" }], ...more }),
    /** Oldest first. */
    events: async () => (await stripe.events.list()).data.reverse(),
    /** Returns the reply's status. */
    async deliver(event, { body, ...signing } = {}) {
      const payload = JSON.stringify(event, null, 2);
      const signature = stripe.webhooks.generateTestHeaderString({ payload, secret: WEBHOOK_SECRET, ...signing });
      const headers = { "content-type": "application/json", "stripe-signature": signature };
      return (await fetch(url, { method: "POST", headers, body: body ?? payload })).status;
    },
    link(customer, { expiry = seconds() + 600, key = LOGIN_KEY } = {}) {
      const signed = `${customer}.${expiry}`;
      return `${url}?login=${signed}.${createHmac("sha256", key).update(signed).digest("hex")}`;
    },
    /** Waits until the customer's run has dealt with every event, and returns how many it got. */
    async eventsHandled(customer) {
      for (;;) {
        const { items } = await host.call("GET", `runs/billing-${customer}/journal`);
        const count = (kind, key, value) => items.filter((entry) => entry.kind === kind && entry[key] === value).length;
        const received = count("event.received", "type", "stripe");
        if (count("wait.started", "type", "stripe") > received) return received;
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
    },
  };
}

const shown = (page) => page.locator("dd").allTextContents();

pageTest("webhooks that come twice and out of order leave the right state on the page", async (t, host, page) => {
  const { stripe, subscribe, events, deliver, link, eventsHandled } = await setUp(t, host);
  await page.goto(link("cus_ada"));
  await page.getByText("You have no subscription yet.").waitFor();

  const { id, items } = await subscribe("cus_ada", { description: MARKUP });
  await stripe.subscriptions.update(id, { items: [{ id: items.data[0].id, price: "price_pro" }] });
  const [created, updated] = await events();
  const statuses = await Promise.all([deliver(updated), deliver({ ...updated, pending_webhooks: 1 })]);
  assert.deepEqual([...statuses, await deliver(created), await deliver(created)], [204, 204, 204, 204]);
  assert.equal(await eventsHandled("cus_ada"), 2);
  await page.reload();
  assert.deepEqual(await shown(page), ["pro", "active", MARKUP]);
  assert.equal(await page.locator("img").count(), 0);

  await stripe.subscriptions.update(id, { items: [{ id: items.data[0].id, price: "price_basic" }] });
  await stripe.subscriptions.cancel(id);
  for (const event of (await events()).reverse()) assert.equal(await deliver(event), 204);
  assert.equal(await eventsHandled("cus_ada"), 4);
  await page.reload();
  assert.deepEqual(await shown(page), ["basic", "canceled", MARKUP]);
});

pageTest("a change of plan is made once, or refused with its reason", async (t, host, page) => {
  const { stripe, subscribe, events, deliver, link, eventsHandled } = await setUp(t, host);
  await subscribe("cus_ada");
  await subscribe("cus_bo", { default_payment_method: "pm_card_chargeCustomerFail" });
  for (const event of await events()) await deliver(event);
  await Promise.all([eventsHandled("cus_ada"), eventsHandled("cus_bo")]);

  await page.goto(link("cus_ada"));
  await page.getByRole("button", { name: "Change to pro" }).click();
  await page.getByText("Your plan was changed.").waitFor();
  assert.deepEqual(await shown(page), ["pro", "active", ""]);
  assert.equal((await page.reload()).request().method(), "POST");
  await page.getByText("Your plan was changed.").waitFor();
  assert.equal((await events()).length, 3);
  assert.equal((await stripe.subscriptions.list({ customer: "cus_ada" })).data[0].items.data[0].price.id, "price_pro");

  await page.goto(link("cus_bo"));
  await page.getByRole("button", { name: "Change to pro" }).click();
  await page.getByText("Your card was declined").waitFor();
  assert.deepEqual(await shown(page), ["basic", "active", ""]);
  const madeUp = await fetch(link("cus_bo"), { method: "POST", body: new URLSearchParams({ form: 1, plan: "free" }) });
  assert.match(await madeUp.text(), /There is no such plan/);
});

pageTest("forged webhooks and logins are refused, and nothing is stored", async (t, host, page) => {
  const { subscribe, events, deliver, link } = await setUp(t, host);
  await subscribe("cus_ada");
  const [event] = await events();
  const forgeries = [{ secret: "whsec_guess" }, { timestamp: seconds() - 3600 }, { body: JSON.stringify(event) }];
  for (const forgery of forgeries) assert.equal(await deliver(event, forgery), 400);

  const links = [
    link("cus_ada", { key: "guess" }),
    link("cus_ada", { expiry: seconds() - 1 }),
    link("cus_bo").replace("cus_bo", "cus_ada"),
    `${host.url}/webhooks/billing-web`,
  ];
  for (const wrong of links) {
    assert.equal((await page.goto(wrong)).status(), 401);
    assert.equal((await fetch(wrong, { method: "POST", body: "form=1&plan=pro" })).status, 401);
  }
  assert.equal((await page.goto(link("cus_ada"))).status(), 200);
  assert.deepEqual(await host.runIds(), []);
});
