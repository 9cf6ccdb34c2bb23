// The host and the runs that a test sees.

import { pathOf, refuseUnknown } from "./errors.js";
import { duration } from "./json.js";

/** @typedef {import("./session.js").Session} Session */

/** @type {(session: Session) => import("./api.js").Host} */
export function makeHost(session) {
  const { stubs } = session;
  return {
    requests: stubs.requests,
    stubStep: (name, stub, options) =>
      stubs.add("step", name, (_, { run, attempt, key }) => stub({ run, number: attempt, key }), options),
    stubTask: (name, stub, options) => stubs.add("task", name, stub, options),
    stubHttp: (pattern, stub, options) => stubs.addServer(pattern, stub, options),

    async start(input = null, { id, handler, labels, budget, ...others } = {}) {
      refuseUnknown(others);
      return makeRun(session, await session.command({ act: { start: { input, id, handler, labels, budget } } }));
    },
    run: (id) => makeRun(session, id),

    async webhook({ method = "POST", query = {}, headers = {}, body = null, handler, ...others } = {}) {
      refuseUnknown(others);
      const site = new Error();
      // A response encodes a body as a request does, with no rules about methods and no need for a URL.
      const encoded = new Response(body, { headers });
      const content = Buffer.from(await encoded.arrayBuffer()).toString("base64");
      const request = {
        method,
        query: String(new URLSearchParams(query)),
        headers: [...encoded.headers],
        body: content,
      };
      const { body: base64, ...head } = await session.command({ act: { webhook: { ...request, handler } } }, site);
      return new Response(base64 ? Buffer.from(base64, "base64") : null, head);
    },

    async skip(time) {
      await session.command({ act: { skip: duration(time) } });
    },

    async putBlob(data, { type, ...others } = {}) {
      refuseUnknown(others);
      const usual = typeof data === "string" ? "text/plain; charset=utf-8" : "application/octet-stream";
      return await session.command({ act: { put_blob: [Buffer.from(data).toString("base64"), type ?? usual] } });
    },

    async getBlob({ $blob, type }) {
      const base64 = await session.command({ act: { get_blob: $blob } });
      return new Response(Buffer.from(base64, "base64"), { headers: { "content-type": type } });
    },

    async replay(file) {
      const { output, error } = await session.command({ replay: pathOf(file) });
      return { output, error };
    },
  };
}

/** @type {<Output>(session: Session, id: string) => import("./api.js").Run<Output>} */
function makeRun(session, run) {
  /** @type {(act: object) => ReturnType<Session["command"]>} */
  const act = (act) => session.command({ act });
  return {
    id: run,

    async send(event_type, payload = null, { idempotencyKey, wait, ...others } = {}) {
      refuseUnknown(others);
      await act({ send: { run, event_type, payload, idempotency_key: idempotencyKey, wait } });
    },

    async ask(event_type, payload = null, { idempotencyKey, timeout, ...others } = {}) {
      refuseUnknown(others);
      const limit = timeout === undefined ? undefined : duration(timeout);
      return await act({ ask: { run, event_type, payload, idempotency_key: idempotencyKey, timeout: limit } });
    },

    cancel: async (options = {}) => void (await act({ cancel: [run, options] })),
    resume: async (options = {}) => void (await act({ resume: [run, options] })),
    output: () => act({ output: run }),
    status: async () => (await act({ read: run })).status,
    waits: async () => (await act({ read: run })).waiting_on,
    usage: async () => (await act({ read: run })).usage,
    state: () => act({ state: run }),
    messages: () => act({ messages: run }),
    chunks: () => act({ chunks: run }),
  };
}
