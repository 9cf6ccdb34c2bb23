import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { PassThrough, Readable } from "node:stream";
import { buffer, json, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { inherits } from "node:util";

const SILENT = "/reply?end=stall";
const STALLS = "/reply?chunk=first&end=stall";

const replyTo = async (request) => (await once(request, "response"))[0];
const closed = (stream) => new Promise((resolve) => stream.on("close", resolve));
const codeOf = (error) => error.code ?? error.message;

/** Returns the events of a request, and those of its reply. `act` gets each event as it happens. */
async function events(request, act = () => {}) {
  const seen = { request: [], reply: [] };
  const ends = [closed(request)];
  const record = (side, stream, names) => {
    for (const name of names) {
      stream.on(name, (value) => {
        seen[side].push(name === "error" ? `error ${codeOf(value)}` : name);
        act(`${side} ${name}`, stream);
      });
    }
  };
  record("request", request, ["socket", "response", "timeout", "abort", "error", "close"]);
  request.on("response", (reply) => {
    record("reply", reply, ["data", "end", "aborted", "error", "close"]);
    ends.push(closed(reply).then(() => seen.reply.push(`complete ${reply.complete}`)));
  });
  for (const end of ends) await end;
  return seen;
}

async function refusal(start) {
  try {
    await replyTo(start());
  } catch (error) {
    return `${error.code} ${/^(.*) is not supported in a Stepwell handler: \w/.exec(error.message)?.[1]}`;
  }
}

export const cases = {
  "http.request sends its method, path, headers and body": async (api) => {
    const headers = { "X-One": 1, "x-many": ["a", "b"], cookie: ["c=1", "d=2"], "x-gone": "yes" };
    const request = http.request(api, { method: "put", path: "/echo/../a//b?c=%2F", headers, auth: "me:secret" });
    request.setHeader("x-late", "å").removeHeader("X-Gone");
    const before = [request.getHeader("x-one"), request.getHeaderNames().sort(), request.method, request.headersSent];
    request.write("på ");
    request.write("766569", "hex");
    const echo = await json(await replyTo(request.end(new Uint8Array([33]))));
    const names = ["x-one", "x-many", "cookie", "x-gone", "x-late", "authorization", "accept"];
    const isHost = echo.headers.host === new URL(api).host;
    return [before, echo.method, echo.url, echo.body, isHost, names.map((name) => echo.headers[name] ?? null)];
  },
  "http.get takes a URL or options": (api) => {
    const { hostname, port } = new URL(api);
    const forms = [[`${api}/echo?a`], [new URL(`${api}/echo?b`)], [{ hostname, port, path: "/echo?c", agent: false }]];
    const get = (form) => new Promise((resolve) => http.get(...form, resolve));
    return Promise.all(forms.map(async (form) => (await json(await get(form))).url));
  },
  "a reply keeps its status and headers, and is not followed": async (api) => {
    const headers = [
      "location: /echo",
      "set-cookie: a=1",
      "set-cookie: b=2",
      "x-many: 1",
      "x-many: 2",
      "etag: 1",
      "etag: 2",
    ];
    const reply = await replyTo(http.get(`${api}/reply?status=302&body=moved&header=${headers.join("&header=")}`));
    const merged = ["location", "set-cookie", "x-many", "etag"].map((name) => reply.headers[name]);
    const isReadable = reply instanceof http.IncomingMessage && reply instanceof Readable;
    return [reply.statusCode, reply.statusMessage, merged, reply.headersDistinct.etag, isReadable, await text(reply)];
  },
  "a reply is not decompressed": async (api) => {
    const reply = await replyTo(http.get(`${api}/reply?body=abc&encoding=gzip`));
    return [reply.headers["content-encoding"], (await buffer(reply)).toString("hex", 0, 2)];
  },
  "large bodies can be piped": async (api) => {
    const request = http.request(`${api}/echo`, { method: "POST" });
    const echo = replyTo(request).then(json);
    const download = await replyTo(http.get(`${api}/reply?body=0123456789&repeat=100000`));
    await pipeline(download, request);
    return (await echo).body.length;
  },
  "a request that expects 100 Continue": async (api) => {
    const request = http.request(`${api}/echo`, { method: "POST", headers: { expect: "100-continue" } });
    return (await json(await replyTo(request.on("continue", () => request.end("late"))))).body;
  },
  "the events of a request that succeeds": (api) => events(http.get(`${api}/reply?body=a`)),
  "a reply that nobody listens for is discarded": (api) => closed(http.get(`${api}/reply?body=a`)).then(() => "closed"),
  "the events of a request that times out": (api) =>
    events(
      http.get(`${api}${SILENT}`, { timeout: 20 }),
      (event, request) => event === "request timeout" && request.destroy(),
    ),
  "the events of a request that is destroyed": (api) =>
    Promise.all(
      [(request) => request.destroy(new Error("mine")), (request) => request.abort()].map((stop) =>
        events(http.get(`${api}${SILENT}`), (event, request) => event === "request socket" && stop(request)),
      ),
    ),
  "the events of a request whose signal aborts": (api) => {
    const controller = new AbortController();
    const request = http.get(`${api}${STALLS}`, { signal: controller.signal });
    return events(request, (event) => event === "reply data" && controller.abort());
  },
  "the events of a reply that is destroyed": (api) =>
    events(http.get(`${api}${STALLS}`), (event, reply) => event === "reply data" && reply.destroy()),
  "a reply times out when its body stalls": async (api) => {
    const reply = await replyTo(http.get(`${api}${STALLS}`));
    await new Promise((resolve) => reply.setTimeout(20, resolve));
    return reply.destroy().complete;
  },
  "a reply that is cut short fails": async (api) => {
    const reply = await replyTo(http.get(`${api}/reply?chunk=first&end=reset`));
    return [await text(reply).catch(() => "failed"), reply.complete, reply.aborted];
  },
  "an agent limits its open requests, and can be extended without class": async (api) => {
    function Single() {
      http.Agent.call(this, { maxSockets: 1 });
    }
    inherits(Single, http.Agent);
    const [agent, order] = [new Single(), []];
    const get = async (name) => {
      const request = http.get(`${api}/echo`, { agent }).on("socket", () => order.push(`start ${name}`));
      const reply = await replyTo(request);
      order.push(`reply ${name}`);
      await text(reply);
    };
    await Promise.all(["a", "b", "c"].map(get));
    return [order, new https.Agent() instanceof http.Agent, https.globalAgent.defaultPort];
  },
  "a request keeps its AsyncLocalStorage": (api) => {
    const storage = new AsyncLocalStorage();
    const read = (resolve) => (reply) => reply.resume().on("end", () => resolve(storage.getStore()));
    return new Promise((resolve) => storage.run("mine", () => http.get(`${api}/echo`, read(resolve))));
  },
  "a bad request throws at once": (api) =>
    [
      () => https.get(api),
      () => http.get("no url"),
      () => http.get(api, { path: "/a b" }),
      () => http.get(api, { method: "A B" }),
      () => http.get(api, { headers: { "a b": 1 } }),
      () => http.get(api, { headers: { a: "1\r\nb: 2" } }),
      () => http.get(api, { headers: { a: undefined } }),
      () => http.get(api, { agent: {} }),
      () => http.get(`${api}/echo`).setHeader("late", 1),
    ].map((start) => {
      try {
        return start();
      } catch (error) {
        return error.code;
      }
    }),
  "what the host cannot honour is refused": (api) => {
    const secure = api.replace("http:", "https:");
    class Tunnel extends http.Agent {
      createConnection(options) {
        return net.connect(options);
      }
    }
    return Promise.all(
      [
        () => https.get(secure, { rejectUnauthorized: false }),
        () => https.get(secure, { agent: new https.Agent({ ca: "PEM" }) }),
        () => https.get(secure, { cert: "PEM", key: "PEM" }),
        () => http.get(api, { socketPath: "/no/such/socket" }),
        () => http.get(api, { agent: new Tunnel() }),
        () => http.get(api, { createConnection: () => new PassThrough() }),
        () => http.get(api, { headers: { upgrade: "websocket" } }),
        () => http.get(api, { headers: { host: "other.test" } }),
        () => http.get(api, { path: `${api}/echo` }),
      ].map(async (start) => (await refusal(start)).replace(new URL(api).host, "API")),
    );
  },
  "a body must match its Content-Length": (api) =>
    Promise.all(
      [1, 3].map((length) => {
        const request = http.request(`${api}/echo`, { method: "POST", headers: { "content-length": length } });
        return replyTo(request.end("é")).catch((error) => error.message);
      }),
    ),
};

export const expected = {
  "a body must match its Content-Length": [1, 3].map(
    (length) => `The request's Content-Length is ${length}, but its body has 2 bytes`,
  ),
  "what the host cannot honour is refused": [
    "The request option `rejectUnauthorized: false`",
    "The request option `ca`",
    "The request option `cert`",
    "The request option `socketPath`",
    "net.connect",
    "An agent's own socket",
    "A request for a tunnel or an `Upgrade`",
    "A `Host` header other than API",
    "A request `path` that does not start with /",
  ].map((name) => `ERR_UNSUPPORTED ${name}`),
};
