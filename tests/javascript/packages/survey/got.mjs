import got from "got";

export const cases = {
  JSON: (api) => got.post(`${api}/a`, { json: { é: 1 }, searchParams: { q: "a b" } }).json(),
  gzip: (api) => got(`${api}/gzip`).json(),
  "a redirect": async (api) => (await got(`${api}/redirect`, { timeout: { request: 60_000 } }).json()).path,
  "a stream": async (api) => String(Buffer.concat(await got.stream(`${api}/a`).toArray())),
};

export const failures = {
  404: [(api) => got(`${api}/status/404`), { code: "http-404", status: 404, retryable: false }],
  429: [(api) => got.post(`${api}/status/429`), { code: "http-429", status: 429, retryable: true, retryAfter: 7000 }],
};
