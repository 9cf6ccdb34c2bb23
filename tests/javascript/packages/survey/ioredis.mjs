import Redis from "ioredis";

export const cases = {
  "a connection": (api) =>
    new Redis({ host: "127.0.0.1", port: Number(new URL(api).port), lazyConnect: true }).connect(),
};
