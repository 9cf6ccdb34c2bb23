/** The globals that Node.js adds. Every bundle has this file, so it imports little. */

import { promiseState } from "stepwell:engine";
import { INSPECT, type Inspect, install } from "../globals.ts";
import { Buffer } from "./internal/buffer-class.ts";
import { console } from "./internal/console.ts";
import process from "./process.ts";

install({ Buffer, console, global: globalThis, process });

/** The `inspect` package cannot see into a promise, and would show each as pending. */
function showPromise(this: Promise<unknown>, depth: number | null, options: object, inspect: Inspect): string {
  if (depth !== null && depth < 0) return "[Promise]";
  const [state, result] = promiseState(this);
  const shown = state === 0 ? "<pending>" : inspect(result, { ...options, depth: depth === null ? null : depth - 1 });
  return `Promise { ${state === 2 ? "<rejected> " : ""}${shown} }`;
}
Object.defineProperty(Promise.prototype, INSPECT, { value: showPromise, writable: true, configurable: true });
