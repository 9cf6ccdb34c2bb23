import { WebClient } from "@slack/web-api";

export const cases = {
  "a message": async (api) => {
    const client = new WebClient("xoxb-1", { slackApiUrl: `${api}/slack/`, retryConfig: { retries: 0 } });
    return client.chat.postMessage({ channel: "C1", text: "blå", blocks: [{ type: "divider" }] });
  },
};

export const failures = {
  500: [
    (api) => new WebClient("xoxb-1", { slackApiUrl: `${api}/status/500/`, retryConfig: { retries: 0 } }).auth.test(),
    { code: "http-500", status: 500, retryable: true, retryAfter: 7000 },
  ],
};
