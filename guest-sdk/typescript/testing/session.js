// One execution of a test. It sends the test's commands to the driver one at a time, and has the stubs answer the driver's
// questions meanwhile.

import { AsyncLocalStorage } from "node:async_hooks";
import { Failure, thrownAt } from "./errors.js";
import { decode, encode } from "./json.js";
import { Stubs } from "./stubs.js";

/** @typedef {{ crashes: number[], too_large: string | null, problem: string | null, notes: string[] }} Closed */

/** @type {AsyncLocalStorage<{ isRunning: boolean }>} */
const stubCall = new AsyncLocalStorage();

export class Session {
  stubs = new Stubs();
  /** @type {unknown[]} The first is the test's failure. A stub's is here even if the test catches it. */
  failures = [];
  #driver;
  #site;
  /** @type {Promise<unknown>} */
  #latest = Promise.resolve();
  #isClosed = false;

  /** @param {import("./driver.js").Driver} driver @param {Error} site */
  constructor(driver, site) {
    this.#driver = driver;
    this.#site = site;
  }

  /** @type {(command: object, site?: Error) => Promise<ReturnType<typeof decode>>} */
  async command(command, site = new Error()) {
    if (this.#isClosed) {
      throw thrownAt(
        new Error("the test has ended; await each call of its host, and return what withHost gives"),
        site,
      );
    }
    if (stubCall.getStore()?.isRunning) {
      throw thrownAt(
        new Error("a stub cannot call the host, which is waiting for it; make the call in the test"),
        site,
      );
    }
    const line = encode(command);
    const done = this.#latest.then(() => this.#perform(line, site));
    this.#latest = done.catch(() => {});
    return await done;
  }

  /** @type {() => Promise<Closed>} */
  async close() {
    const closing = this.command({ close: null }, this.#site);
    this.#isClosed = true;
    const closed = await closing;
    if (closed.problem) this.failures.push(thrownAt(new Error(closed.problem), this.#site));
    return closed;
  }

  /** @type {(line: string, site: Error) => Promise<unknown>} */
  async #perform(line, site) {
    const earlierFailures = this.failures.length;
    let message = decode(await this.#driver.exchange(line));
    while (!("done" in message || "failed" in message)) {
      message = decode(await this.#driver.exchange(await this.#answer(message, site)));
    }
    if (this.failures.length > earlierFailures) throw this.failures[earlierFailures];
    if ("done" in message) return message.done;
    const { code, message: text, details } = message.failed;
    throw thrownAt(code ? new Failure(code, text, { details: details ?? undefined }) : new Error(text), site);
  }

  /** @type {(question: import("./stubs.js").Question, site: Error) => Promise<string>} */
  async #answer(question, site) {
    const call = { isRunning: true };
    try {
      return encode({ answer: await stubCall.run(call, () => this.stubs.answer(question, site)) });
    } catch (error) {
      this.failures.push(error);
      return encode("abort");
    } finally {
      call.isRunning = false;
    }
  }
}
