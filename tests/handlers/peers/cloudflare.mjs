import { convertV4MiniflareOptions, Miniflare } from "miniflare";

await new Miniflare(
  convertV4MiniflareOptions({
    host: "127.0.0.1",
    port: 7500,
    cf: false,
    telemetry: { enabled: false },
    resourcePersistencePath: "data",
    name: "bench",
    modules: true,
    scriptPath: "cloudflare-worker.mjs",
    compatibilityDate: "2026-12-01",
    workflows: { BENCH: { name: "bench", className: "Bench" } },
  }),
).ready;
