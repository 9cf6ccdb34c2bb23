/** How to start each system, and to ask it for the same things. Their apps are in tests/handlers/peers. */

import fs from "node:fs";
import { resolve } from "node:path";
import { client } from "./client.ts";
import { type Site, until } from "./site.ts";

export interface System {
  /** Runs that many steps, which each add one. */
  steps(count: number): Promise<unknown>;
  /** Runs three steps, which post 1, 2 and 3 there, and gives the replies. */
  effects(url: string): Promise<unknown>;
  /** Runs one call to a Node.js worker for each input, in a row, and gives the results. Only Stepwell has this. */
  calls?(task: string, inputs: unknown[]): Promise<unknown[]>;
  /** The order and the agent of `real-work.ts`, for the systems that run TypeScript. */
  work?: {
    run(kind: "order" | "agent", url: string, input: unknown): Promise<unknown>;
    approve(address: string, payload: unknown): Promise<unknown>;
  };
  /** Returns once a new run waits for an event. */
  park(id: string): Promise<unknown>;
  send(id: string, payload: unknown): Promise<unknown>;
  result(id: string): Promise<unknown>;
}

interface Run {
  id: string;
  status?: string;
  output?: unknown;
  ended_at?: string | null;
}

/** Release 1 refuses the key, so edition 1 goes without it. */
const EDITION = process.env.EDITION === "1" ? {} : { edition: Number(process.env.EDITION ?? 2) };

/** `component` gives the file of a handler. */
async function stepwell(
  site: Site,
  binary: string,
  component: (handler: string) => string,
  database?: string,
): Promise<System> {
  const variables: Record<string, string> = database ? { STEPWELL_DATABASE: database } : {};
  site.launch(resolve(binary), ["serve", "--listen", "127.0.0.1:7230", "--data", "data"], variables);
  const call = client(7230);
  const deployed: Record<string, Promise<unknown>> = {};
  await until(() => call("GET", "/healthz"), true);
  const deploy = async (handler: string, settings?: object): Promise<unknown> => {
    const wasm = fs.readFileSync(component(handler === "caller" ? "probe" : handler));
    const { digest } = await call<{ digest: string }>("POST", "/v1/components", wasm);
    return call("POST", `/v1/handlers/${handler}/versions`, { component: digest, ...EDITION, ...settings });
  };
  // A handler is deployed at its first use, which only `ready_s` times.
  const create = async (query: string, handler: string, run: object, settings?: object): Promise<Run> => {
    deployed[handler] ??= deploy(handler, settings);
    await deployed[handler];
    return call("POST", `/v1/runs${query}`, { handler, ...run });
  };
  const output = async (run: Run): Promise<unknown> => {
    if (!run.ended_at && run.status !== "blocked") return output(await call("GET", `/v1/runs/${run.id}?wait=30s`));
    if (run.status !== "completed") throw new Error(`a run did not complete: ${JSON.stringify(run)}`);
    return run.output;
  };
  const send = (id: string, payload: unknown) => call("POST", `/v1/runs/${id}/events`, { type: "go", payload });
  const work: System["work"] = {
    run: (kind, url, input) =>
      create("?wait=30s", "bench-work", { input: { kind, url, input } }, { allow_http: [url] }).then(output),
    approve: send,
  };
  let hasWorker = false;
  return {
    work: fs.existsSync(component("bench-work")) ? work : undefined,
    calls(task, inputs) {
      if (!hasWorker)
        site.launch(process.execPath, ["--experimental-transform-types", resolve("bench/peers/worker.ts")]);
      hasWorker = true;
      const input = inputs.map((input) => ({ op: "call", task, input }));
      return create("?wait=30s", "caller", { input }, { allow_queues: ["default"] }).then(output) as Promise<unknown[]>;
    },
    steps: (input) => create("?wait=30s", "bench-steps", { input }).then(output),
    effects(url) {
      const input = [1, 2, 3].map((value) => ({ op: "step", url, value }));
      return create("?wait=30s", "probe", { input }, { allow_http: [new URL(url).origin] }).then(output);
    },
    async park(id) {
      await create("", "bench-wait", { id });
      return until(async () => (await call<Run>("GET", `/v1/runs/${id}`)).status === "waiting");
    },
    send,
    result: (id) => output({ id }),
  };
}

async function restate(site: Site): Promise<System> {
  site.launch(
    `${site.home}/node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`,
    "--no-logo --base-dir data --listen-mode tcp --bind-ip 127.0.0.1 --advertised-host 127.0.0.1".split(" "),
    { RESTATE_DISABLE_TELEMETRY: "true", RESTATE_LOG_FILTER: "warn" },
  );
  site.copy("tests/handlers/typescript/bench-work/work.ts");
  site.launch(`${site.home}/conda/bin/node`, ["restate.mjs"], { NODE_ENV: "production", RESTATE_LOGGING: "WARN" });
  const [admin, ingress, app] = [client(9070), client(8080), client(9081)];
  const parked = new Map<string, { invocationId: string; awakeable: string }>();
  await until(() => admin("POST", "/deployments", { uri: "http://127.0.0.1:9080" }), true);
  await until(() => ingress("POST", "/bench/steps", 1), true);
  const approve = (address: unknown, payload: unknown) =>
    ingress("POST", `/restate/awakeables/${address}/resolve`, payload);
  return {
    work: { run: (kind, url, input) => ingress("POST", "/bench/work", { kind, url, input }), approve },
    steps: (count) => ingress("POST", "/bench/steps", count),
    effects: (url) => ingress("POST", "/bench/effects", url),
    async park(id) {
      const { invocationId } = await ingress<{ invocationId: string }>("POST", "/bench/wait/send", id);
      parked.set(id, { invocationId, awakeable: await until(() => app<string>("GET", `/${id}`)) });
    },
    send: (id, payload) => approve(parked.get(id)?.awakeable, payload),
    result: (id) => ingress("GET", `/restate/invocation/${parked.get(id)?.invocationId}/attach`),
  };
}

async function temporal(site: Site): Promise<System> {
  const flags = [
    "server start-dev --headless --ip 127.0.0.1 --http-port 7243 --log-level error --db-filename temporal.sqlite",
    "--sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=FULL",
    // The default holds up a wake.
    "--dynamic-config-value history.transferProcessorMaxPollRPS=1000",
  ];
  site.launch(`${site.home}/conda/bin/temporal`, flags.join(" ").split(" "));
  const server = client(7243);
  await until(() => server("GET", "/api/v1/namespaces/default"), true);
  return bridged(site, `${site.home}/venv/bin/python`, ["temporal_app.py"], 7400);
}

/** For an app that offers each of the five itself, as `POST /NAME` with a list of arguments. */
export async function bridged(site: Site, command: string, words: string[], port: number): Promise<System> {
  site.launch(command, words);
  const call = client(port);
  await until(() => call("POST", "/ready", []), true);
  const route =
    (name: string) =>
    (...given: unknown[]) =>
      call("POST", `/${name}`, given);
  return {
    steps: route("steps"),
    effects: route("effects"),
    park: route("park"),
    send: route("send"),
    result: route("result"),
  };
}

/** The ways to run one build of Stepwell, each under a name that starts with `name`. `handlers` is a folder. */
function setupsOf(name: string, binary: string, handlers: string): Record<string, (site: Site) => Promise<System>> {
  const built = (language: string) => (handler: string) => `${handlers}/${handler}-${language}.wasm`;
  return {
    [name]: (site) => stepwell(site, binary, built("rust")),
    [`${name}-typescript`]: (site) => stepwell(site, binary, built("typescript")),
    [`${name}-python`]: (site) => stepwell(site, binary, built("python")),
    [`${name}-postgres`]: async (site) => stepwell(site, binary, built("rust"), await site.database("postgres")),
    [`${name}-redis`]: async (site) => stepwell(site, binary, built("rust"), await site.database("redis")),
  };
}

const { BASELINE } = process.env;

export const SYSTEMS: Record<string, (site: Site) => Promise<System>> = {
  ...setupsOf("stepwell", "target/release/stepwell", "target/handlers"),
  ...(BASELINE ? setupsOf("baseline", `${BASELINE}/stepwell`, `${BASELINE}/handlers`) : {}),
  restate,
  dbos: (site) => bridged(site, `${site.home}/venv/bin/python`, ["dbos_app.py"], 7300),
  temporal,
  cloudflare: (site) => bridged(site, `${site.home}/conda/bin/node`, ["cloudflare.mjs"], 7500),
};
