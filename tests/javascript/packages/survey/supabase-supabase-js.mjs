import { createClient } from "@supabase/supabase-js";

const client = (api) => createClient(api, "key");

export const cases = {
  "a query": async (api) => (await client(api).from("orders").select("id, total").gt("total", 5).order("id")).data,
  "an insert": async (api) => (await client(api).from("orders").insert({ note: "blå" }).select()).data,
  "a function": async (api) => (await client(api).functions.invoke("pay", { body: { id: 1 } })).data,
};
