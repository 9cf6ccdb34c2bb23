// Keeps a test's stubs, and puts what they return or throw into the driver's words.

import { Failure, refuseUnknown, thrownAt } from "./errors.js";
import { decode, duration } from "./json.js";

/**
 * @typedef {import("./api.js").MadeRequest} MadeRequest
 * @typedef {import("./api.js").StubOptions} StubOptions
 * @typedef {import("./api.js").Task} Task
 * @typedef {{ name: string, run: string, attempt: number, key: string, input?: unknown }} Started
 * @typedef {{ run: string, method: string, url: string, headers: [string, string][], body: string }} Sent
 * @typedef {{ step: Started } | { task: Started } | { request: Sent }} Question
 * @typedef {{ stub: (input: never, task: Task) => unknown, after: string }} Named
 * @typedef {(request: MadeRequest) => Response | Promise<Response>} Server
 */

/** @type {(options?: StubOptions) => string} */
function delayOf({ after = 0, ...others } = {}) {
  refuseUnknown(others);
  return duration(after);
}

export class Stubs {
  /** @type {MadeRequest[]} */
  requests = [];
  /** @type {Record<"step" | "task", Map<string, Named>>} */
  #named = { step: new Map(), task: new Map() };
  /** @type {{ method: string | undefined, url: string, stub: Server, after: string }[]} */
  #servers = [];
  /** @type {Set<string>} */
  #begunSteps = new Set();

  /** @type {(kind: "step" | "task", name: string, stub: Named["stub"], options?: StubOptions) => void} */
  add(kind, name, stub, options) {
    this.#named[kind].set(name, { stub, after: delayOf(options) });
  }

  /** @type {(pattern: string, stub: Server, options?: StubOptions) => void} */
  addServer(pattern, stub, options) {
    const [, method, url = ""] = pattern.match(/^(?:(\w+) +)?(.*)$/s) ?? [];
    this.#servers.unshift({ method: method?.toUpperCase(), url, stub, after: delayOf(options) });
  }

  /**
   * A step with no stub runs its body, so nothing else shows that a stub's name is misspelt.
   * @returns {string[]}
   */
  notes() {
    const unused = [...this.#named.step.keys()].filter((name) => !this.#begunSteps.has(name));
    return unused.map((name) => `No step named ${JSON.stringify(name)} has begun, though it has a stub.`);
  }

  /** @type {(question: Question, site: Error) => Promise<object | null>} */
  async answer(question, site) {
    if ("request" in question) return this.#reply(question.request, site);
    const isStep = "step" in question;
    const { name, run, attempt, key, input } = isStep ? question.step : question.task;
    const named = this.#named[isStep ? "step" : "task"].get(name);
    if (isStep) this.#begunSteps.add(name);
    if (!named && isStep) return null;
    if (!named) throw missing(`the task ${JSON.stringify(name)}`, `stubTask(${JSON.stringify(name)}, ...)`, site);
    const { stub, after } = named;
    try {
      return { result: (await stub(/** @type {never} */ (input), { run, attempt, key })) ?? null, after };
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const { code, message, retryable, details, retryAfter } = error;
      const retry_after = retryAfter === undefined ? undefined : duration(retryAfter);
      return { error: { code, message, retryable, details }, retry_after, after };
    }
  }

  /** @type {(sent: Sent, site: Error) => Promise<object>} */
  async #reply({ run, method, url, headers, body: base64 }, site) {
    const bytes = Buffer.from(base64, "base64");
    const body = bytes.toString();
    const request = { run, method, url, headers: Object.fromEntries(new Headers(headers)), bytes, body };
    const made = { ...request, json: jsonIn(body) };
    this.requests.push(made);
    const server = this.#servers.find(
      (server) =>
        (server.method ?? method) === method &&
        (server.url.endsWith("*") ? url.startsWith(server.url.slice(0, -1)) : url === server.url),
    );
    if (!server) throw missing(`${method} ${url}`, `stubHttp(${JSON.stringify(`${method} ${url}`)}, ...)`, site);
    const response = await server.stub(made);
    if (!(response instanceof Response)) {
      const remedy = "return one such as Response.json(value)";
      throw thrownAt(new TypeError(`the stub for ${method} ${url} has returned no Response; ${remedy}`), site);
    }
    if (response.type === "error") return { response: null, after: server.after };
    // A stub may return one response many times.
    const content = Buffer.from(await response.clone().arrayBuffer()).toString("base64");
    return {
      response: { status: response.status, headers: [...response.headers], body: content },
      after: server.after,
    };
  }
}

/** @type {(what: string, call: string, site: Error) => Error} */
const missing = (what, call, site) =>
  thrownAt(new Error(`the test has no stub for ${what}; call host.${call} first`), site);

/** @type {(text: string) => unknown} */
function jsonIn(text) {
  try {
    return decode(text);
  } catch {
    return undefined;
  }
}
