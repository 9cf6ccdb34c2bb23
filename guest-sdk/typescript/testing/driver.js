// The `stepwell` process that runs a test's host. One serves many tests in turn, since loading a handler takes longer than
// most tests do. It ends when this process does, because its standard input then closes.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const PROTOCOL = "1";

/** @type {Driver[]} */
const idle = [];

export class Driver {
  #child;
  #lines;
  /** @type {Error | undefined} */
  #startError;
  #hasEnded = false;

  /**
   * Tests that overlap each get a process of their own.
   * @returns {Driver}
   */
  static take() {
    const driver = idle.pop() ?? new Driver();
    return driver.#hasEnded ? Driver.take() : driver.#keepAlive(true);
  }

  constructor() {
    const binary = process.env.STEPWELL_BINARY || "stepwell";
    this.#child = spawn(binary, ["__drive", PROTOCOL], { stdio: ["pipe", "pipe", "inherit"] });
    this.#child.on("error", (cause) => {
      const remedy = "put `stepwell` on the PATH, or set STEPWELL_BINARY to its path";
      this.#startError = new Error(`cannot run ${binary}: ${cause.message}; ${remedy}`);
    });
    this.#child.on("close", () => {
      this.#hasEnded = true;
    });
    // A write to a process that has ended is reported by the next read.
    this.#child.stdin.on("error", () => {});
    this.#lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
  }

  giveBack() {
    idle.push(this.#keepAlive(false));
  }

  /** @type {(line: string) => Promise<string>} */
  async exchange(line) {
    this.#child.stdin.write(`${line}\n`);
    const { value, done } = await this.#lines.next();
    if (!done) return value;
    this.#hasEnded = true;
    throw this.#startError ?? new Error("the `stepwell` process has ended; its standard error has the cause");
  }

  /** @type {(isKept: boolean) => this} */
  #keepAlive(isKept) {
    const pipes = /** @type {import("node:net").Socket[]} */ ([this.#child.stdin, this.#child.stdout]);
    for (const handle of [this.#child, ...pipes]) handle[isKept ? "ref" : "unref"]();
    return this;
  }
}
