import { Resend } from "resend";

const send = (baseUrl) =>
  new Resend("re_1", { baseUrl }).emails.send({
    from: "a@example.com",
    to: "b@example.com",
    subject: "Blå",
    html: "<p>Hei",
  });

export const cases = { "an email": async (api) => (await send(api)).data };

export const failures = {
  "a returned error that the body throws": [
    async (api) => {
      throw (await send(`${api}/status/422`)).error;
    },
    { code: "validation_error", status: 422, retryable: false },
  ],
};
