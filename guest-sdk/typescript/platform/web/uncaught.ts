/** Exceptions that no caller can catch, because they come from a listener or a microtask. */

import { reportUncaught } from "../../src/loop.ts";
import { settings } from "../settings.ts";

/** Edition 2 ends the body or blocks the run, much as Node.js ends the process. Edition 1 goes on. */
export function reportError(error: unknown): void {
  if (settings.edition === 1) console.error(error);
  else reportUncaught(error);
}

const enqueue = globalThis.queueMicrotask;

export function queueMicrotask(callback: () => void): void {
  if (typeof callback !== "function") throw new TypeError("queueMicrotask needs a function");
  enqueue(() => {
    try {
      callback();
    } catch (error) {
      reportError(error);
    }
  });
}
