import twilio from "twilio";

function send(baseUrl) {
  const client = twilio("AC1", "token");
  client.api.baseUrl = baseUrl;
  return client.messages.create({ from: "+15550100", to: "+15550101", body: "blå" });
}

export const cases = {
  "a message": async (api) => (await send(api)).body,
  "a webhook's signature": () =>
    twilio.getExpectedTwilioSignature("token", "https://shop.example/sms", { Body: "blå" }),
  TwiML: () => String(new twilio.twiml.MessagingResponse().message("a < b")),
};

export const failures = {
  "a bad number": [(api) => send(`${api}/status/400`), { code: "21211", status: 400, retryable: false }],
};
