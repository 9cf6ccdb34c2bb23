import { env, WorkflowEntrypoint } from "cloudflare:workers";

export class Bench extends WorkflowEntrypoint {
  async run({ payload: { n, url } }, step) {
    if (n) {
      let total = 0;
      for (let index = 0; index < n; index++) total = await step.do(`add ${index}`, async () => total + 1);
      return total;
    }
    if (!url) return (await step.waitForEvent("wait", { type: "go" })).payload;
    const replies = [];
    for (const body of ["1", "2", "3"])
      replies.push(await step.do(`post ${body}`, async () => (await fetch(url, { method: "POST", body })).text()));
    return replies;
  }
}

async function reach(instance, type) {
  using events = await (await instance).subscribe({ filter: [type, "workflow_errored"] });
  const { value } = await events.next();
  if (value?.type !== type) throw new Error(JSON.stringify(value));
  return value.output;
}

const operations = {
  ready: () => true,
  steps: (n) => reach(env.BENCH.create({ params: { n } }), "workflow_completed"),
  effects: (url) => reach(env.BENCH.create({ params: { url } }), "workflow_completed"),
  park: (id) => reach(env.BENCH.create({ id, params: {} }), "wait_started"),
  send: async (id, payload) => (await env.BENCH.get(id)).sendEvent({ type: "go", payload }),
  result: (id) => reach(env.BENCH.get(id), "workflow_completed"),
};

export default {
  fetch: async (request) =>
    Response.json((await operations[new URL(request.url).pathname.slice(1)](...(await request.json()))) ?? null),
};
