/** Knows which operations belong to a racer, so that a loser's can be abandoned. */

import type { Outcome } from "stepwell:task/operations@1.0.0";
import { abandon, begin } from "./operations.ts";
import type { Work } from "./wave.ts";

// A property, since a WeakMap would keep each promise and its result until the rare full collection.
const ABANDON = Symbol("abandon");
type Abandonable = { [ABANDON]?: () => void };

export class Scope {
  readonly #open = new Set<() => void>();
  #hasLost = false;

  constructor(private readonly outer?: Scope) {}

  /** An operation that is abandoned never settles, so the code that awaits it goes no further. */
  operation<T>(start: () => bigint, read: (outcome: Outcome) => T, work?: Work): Promise<T> {
    const { promise, resolve, reject } = Promise.withResolvers<T>();
    const scopes = this.#withOuter();
    if (scopes.some((scope) => scope.#hasLost)) return promise;
    const close = (): void => {
      for (const scope of scopes) scope.#open.delete(drop);
    };
    const drop = (): void => {
      close();
      abandon(number);
    };
    const finish = (outcome: Outcome): void => {
      close();
      try {
        resolve(read(outcome));
      } catch (error) {
        reject(error);
      }
    };
    let number: bigint;
    try {
      number = begin(start, { finish, work });
    } catch (refusal) {
      return Promise.reject(refusal);
    }
    for (const scope of scopes) scope.#open.add(drop);
    return abandonable(promise, drop);
  }

  /** A racer that is a function gets a scope of its own. */
  race(racers: readonly (PromiseLike<unknown> | ((scope: Scope) => unknown))[]): Promise<unknown> {
    if (racers.length === 0) return Promise.reject(new TypeError("a race needs at least one racer"));
    const running = racers.map((racer) => {
      if (typeof racer !== "function") return racer;
      const scope = new Scope(this);
      return abandonable(new Promise((resolve) => resolve(racer(scope))), () => scope.#lose());
    });
    const abandonAllBut = (winner?: object): void => {
      for (const racer of running) if (racer !== winner) (racer as Abandonable | null)?.[ABANDON]?.();
    };
    const first = Promise.race(
      running.map((racer, index) => Promise.allSettled([racer]).then(() => ({ racer, index }))),
    );
    const result = first.then(async ({ racer, index }) => {
      abandonAllBut(racer);
      return { index, result: await racer };
    });
    return abandonable(result, abandonAllBut);
  }

  #lose(): void {
    this.#hasLost = true;
    for (const drop of this.#open) drop();
  }

  #withOuter(): Scope[] {
    return this.outer ? [this, ...this.outer.#withOuter()] : [this];
  }
}

/** What `then`, `catch` and `finally` make of the promise can be abandoned too. */
function abandonable<T>(promise: Promise<T>, drop: () => void): Promise<T> {
  (promise as Abandonable)[ABANDON] = drop;
  // biome-ignore lint/suspicious/noThenProperty: it is a promise already.
  promise.then = then;
  return promise;
}

const then: Promise<never>["then"] = function (this: Promise<never>, fulfilled, rejected) {
  const derived = Promise.prototype.then.call(this, fulfilled as never, rejected);
  return abandonable(derived, (this as Abandonable)[ABANDON] as () => void) as never;
};
