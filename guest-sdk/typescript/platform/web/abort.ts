/** `AbortController` and `AbortSignal`. */

import { setTimeout } from "../../src/timers.ts";
import { INSPECT } from "../globals.ts";
import { defineHandlerProperty, Event, EventTarget } from "./events.ts";

const KEY = Symbol("key");

let abort: (signal: AbortSignal, reason: unknown) => void;

export class AbortSignal extends EventTarget {
  #isAborted = false;
  #reason: unknown;
  /** The signals that `any` has made from this one. */
  #dependents: Set<AbortSignal> | undefined;
  /** The signals that `any` made this one from. */
  #sources: AbortSignal[] | undefined;

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      // Every signal is marked before any listener runs, as the standard says.
      const reached = new Set([signal]);
      for (const each of reached) {
        if (each.#isAborted) {
          reached.delete(each);
          continue;
        }
        each.#isAborted = true;
        each.#reason = reason;
        for (const dependent of each.#dependents ?? []) reached.add(dependent);
        for (const source of each.#sources ?? []) source.#dependents?.delete(each);
        each.#dependents = each.#sources = undefined;
      }
      for (const each of reached) each.dispatchEvent(new Event("abort"));
    };
    defineHandlerProperty(AbortSignal.prototype, "abort");
  }

  constructor(key?: symbol) {
    if (key !== KEY) throw new TypeError("Illegal constructor");
    super();
  }

  static abort(reason?: unknown): AbortSignal {
    const signal = new AbortSignal(KEY);
    abort(signal, reason);
    return signal;
  }

  static timeout(delay: number): AbortSignal {
    const signal = new AbortSignal(KEY);
    const expire = (): void =>
      abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    setTimeout(expire, delay).unref();
    return signal;
  }

  static any(signals: Iterable<AbortSignal>): AbortSignal {
    const sources = [...signals];
    const aborted = sources.find((source) => source.#isAborted);
    if (aborted) return AbortSignal.abort(aborted.#reason);
    const signal = new AbortSignal(KEY);
    signal.#sources = sources;
    for (const source of sources) {
      source.#dependents ??= new Set();
      source.#dependents.add(signal);
    }
    return signal;
  }

  get aborted(): boolean {
    return this.#isAborted;
  }

  get reason(): unknown {
    return this.#reason;
  }

  throwIfAborted(): void {
    if (this.#isAborted) throw this.#reason;
  }

  [INSPECT](): string {
    return `AbortSignal { aborted: ${this.#isAborted} }`;
  }
}

export class AbortController {
  readonly #signal = new AbortSignal(KEY);

  get signal(): AbortSignal {
    return this.#signal;
  }

  abort(reason?: unknown): void {
    abort(this.#signal, reason);
  }
}
