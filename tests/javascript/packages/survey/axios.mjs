import axios from "axios";

const client = (baseURL) => axios.create({ baseURL, timeout: 60_000, auth: { username: "a", password: "b" } });

export const cases = {
  JSON: async (api) => (await client(api).post("/a", { é: 1 }, { params: { q: ["a b", 2] } })).data,
  "a form": async (api) => (await client(api).postForm("/a", { name: "blå", file: Buffer.from("bytes") })).data,
  gzip: async (api) => (await client(api).get("/gzip")).data,
  "a redirect": async (api) => (await client(api).get("/redirect")).data.path,
  "a stream": async (api) =>
    String(Buffer.concat(await (await client(api).get("/a", { responseType: "stream" })).data.toArray())),
  "the fetch adapter": async (api) => (await client(api).put("/a", "text", { adapter: "fetch" })).data,
};

export const failures = {
  404: [(api) => client(api).get("/status/404"), { code: "http-404", status: 404, retryable: false }],
  503: [(api) => client(api).get("/status/503"), { code: "http-503", status: 503, retryable: true, retryAfter: 7000 }],
};
