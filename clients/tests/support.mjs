// What the tests of the TypeScript client share. scripts/check-clients sets $INSTALLED.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

export const { Client, Failure, worker } = await import(
  createRequire(`${process.env.INSTALLED}/`).resolve("@stepwell/client")
);

/** A promise with its own `open`, which resolves it. */
export function gate() {
  let open;
  const promise = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(promise, { open });
}

export async function until(isTrue) {
  while (!(await isTrue())) await setTimeout(10, undefined, { ref: false });
}

/**
 * Starts a proxy in front of the host, which lists what it has seen. `intercept` gets each request's path and body, and
 * a function that passes it on. It returns `{status, text}`, or `null` to drop the connection.
 */
export async function proxy(t, host, intercept = (_, pass) => pass()) {
  const seen = [];
  const server = createServer(async (request, response) => {
    const { method, headers, url: path } = request;
    try {
      const body = await buffer(request);
      seen.push({ path, body: String(body) });
      const pass = async () => {
        const reply = await fetch(host.url + path, { method, headers, body: method === "GET" ? null : body });
        return { status: reply.status, type: reply.headers.get("content-type"), text: await reply.text() };
      };
      const { status, type, text } = await intercept(seen.at(-1), pass);
      response.writeHead(status, type ? { "content-type": type } : {}).end(text);
    } catch {
      response.destroy();
    }
  });
  // This comes after the test's own clean-up, in which a worker may still be answering.
  t.signal.addEventListener("abort", () => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const matching = (pattern) => seen.filter(({ path }) => pattern.test(path));
  return { url: `http://127.0.0.1:${server.address().port}`, matching };
}

/** Runs Node.js in a folder from which it finds the client. The process ends with the test. */
export function node(t, words, variables) {
  const env = { PATH: process.env.PATH, ...variables };
  const child = spawn(process.execPath, words, {
    cwd: process.env.INSTALLED,
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => child.kill("SIGKILL"));
  return child;
}
