import { createHmac } from "node:crypto";
import Stripe from "stripe";

const client = (api) => new Stripe("sk_test", { host: "127.0.0.1", port: new URL(api).port, protocol: "http" });
const pay = (payment_method) => (api) =>
  client(api).paymentIntents.create({ amount: 4200, currency: "nok", payment_method, metadata: { note: "blå & grå" } });

const EVENT = '{"id":"evt_1","object":"event","type":"charge.succeeded","data":{"note":"blå"}}';

function signed(payload, age = 0) {
  const time = Math.floor(Date.now() / 1000) - age;
  return `t=${time},v1=${createHmac("sha256", "whsec").update(`${time}.${payload}`).digest("hex")}`;
}

function refusal(api, header) {
  try {
    return client(api).webhooks.constructEvent(EVENT, header, "whsec");
  } catch (error) {
    return [error.type, error.message.slice(0, 36)];
  }
}

export const cases = {
  "a payment": pay("pm_good"),
  pages: (api) => client(api).customers.list().autoPagingToArray({ limit: 10 }),
  "a webhook": (api) => client(api).webhooks.constructEvent(EVENT, signed(EVENT), "whsec"),
  "a webhook in a Buffer": (api) =>
    client(api).webhooks.constructEventAsync(Buffer.from(EVENT), signed(EVENT), "whsec"),
  "a forged webhook": (api) => refusal(api, signed("{}")),
  "a stale webhook": (api) => refusal(api, signed(EVENT, 1000)),
  "a declined card, caught in the body": (api) =>
    pay("pm_declined")(api).catch((error) => [error instanceof Stripe.errors.StripeCardError, error.type, error.code]),
};

export const failures = {
  "a declined card": [pay("pm_declined"), { code: "card_declined", status: 402, retryable: false }],
  "a rate limit": [pay("pm_busy"), { code: "rate_limit", status: 429, retryable: true, retryAfter: 7000 }],
};
