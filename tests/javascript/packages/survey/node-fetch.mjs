import fetch from "node-fetch";

export const cases = {
  "a form": async (api) =>
    (await fetch(`${api}/a`, { method: "POST", body: new URLSearchParams({ é: "a b" }) })).json(),
  gzip: async (api) => (await fetch(`${api}/gzip`)).json(),
  "a redirect": async (api) => (await (await fetch(`${api}/redirect`)).json()).path,
};
