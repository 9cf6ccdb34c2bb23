import pg from "pg";

export const cases = {
  "a query": (api) => new pg.Pool({ host: "127.0.0.1", port: new URL(api).port, user: "kari" }).query("select 1"),
};
