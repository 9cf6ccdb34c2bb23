/** Knows which operations belong to a racer, so that a loser's can be abandoned. */

import type { Outcome } from "stepwell:task/operations@1.0.0";
import type { Work } from "./attempt.ts";
import { currentFrame, runInFrame } from "./frame.ts";
import { abandon, begin, type Pending } from "./operations.ts";

interface Racer {
  abandon(): void;
}

// A property, since a WeakMap would keep each promise and its result until the rare full collection.
const RACER = Symbol("racer");
type Abandonable = { [RACER]?: Racer };

/** Its fields are only declared, for speed, as those of `Runner` are. */
class Operation<T> implements Pending, Racer {
  declare number: bigint;
  declare work: Work | undefined;
  declare private readonly scope: Scope;
  declare private readonly read: (outcome: Outcome) => T;
  declare private resolve: ((value: T) => void) | undefined;
  declare private reject: ((error: unknown) => void) | undefined;

  constructor(scope: Scope, read: (outcome: Outcome) => T, work: Work | undefined) {
    this.scope = scope;
    this.read = read;
    this.work = work;
  }

  promise(): Promise<T> {
    return new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  finish(outcome: Outcome): void {
    try {
      this.resolve?.(this.read(outcome));
    } catch (error) {
      this.reject?.(error);
    }
    this.close();
  }

  abandon(): void {
    // A body cannot abandon anything, and the operation then still gives its result.
    if (abandon(this.number)) this.close();
  }

  /** The promise refers to this object, so a reference back would leave both to the collector. */
  private close(): void {
    this.scope.release(this);
    this.resolve = this.reject = this.work = undefined;
  }
}

/** Whether `Scope.enclose` has been used. Until then no operation needs to look at its frame. */
let hasEnclosed = false;

export class Scope implements Racer {
  /** The outermost scope never loses, so it keeps none. */
  readonly #open: Set<Racer> | undefined;
  #hasLost = false;

  constructor(private readonly outer?: Scope) {
    if (outer) this.#open = new Set();
  }

  /** Runs `code` in a new scope, which has each operation that it begins, with whatever context, also after an `await`. */
  static enclose<T>(code: (scope: Scope) => T): T {
    hasEnclosed = true;
    const { owner, stores } = currentFrame();
    const scope = new Scope(Scope.#enclosing() ?? new Scope());
    return runInFrame({ owner, stores: new Map(stores).set(Scope, scope) }, () => code(scope));
  }

  static #enclosing(): Scope | undefined {
    return currentFrame().stores?.get(Scope) as Scope | undefined;
  }

  /** An operation that is abandoned never settles, so the code that awaits it goes no further. */
  operation<T>(start: () => bigint, read: (outcome: Outcome) => T, work?: Work): Promise<T> {
    for (let scope: Scope = this; scope.outer; scope = scope.outer) if (scope.#hasLost) return new Promise(() => {});
    const enclosing = hasEnclosed ? Scope.#enclosing() : undefined;
    for (let scope = enclosing; scope; scope = scope.outer) if (scope.#hasLost) return new Promise(() => {});
    const operation = new Operation(this, read, work);
    try {
      operation.number = begin(start, operation);
    } catch (refusal) {
      return Promise.reject(refusal);
    }
    for (let scope: Scope = this; scope.outer; scope = scope.outer) scope.#open?.add(operation);
    for (let scope = enclosing; scope; scope = scope.outer) scope.#open?.add(operation);
    return abandonable(operation.promise(), operation);
  }

  release(operation: Racer): void {
    for (let scope: Scope = this; scope.outer; scope = scope.outer) scope.#open?.delete(operation);
  }

  /** A racer that is a function gets a scope of its own. */
  race(racers: readonly (PromiseLike<unknown> | ((scope: Scope) => unknown))[]): Promise<unknown> {
    if (racers.length === 0) return Promise.reject(new TypeError("a race needs at least one racer"));
    const running = racers.map((racer) => {
      if (typeof racer !== "function") return racer;
      const scope = new Scope(this);
      return abandonable(new Promise((resolve) => resolve(racer(scope))), scope);
    });
    const abandonAllBut = (winner?: object): void => {
      for (const racer of running) if (racer !== winner) (racer as Abandonable | null)?.[RACER]?.abandon();
    };
    const first = Promise.race(
      running.map((racer, index) => Promise.allSettled([racer]).then(() => ({ racer, index }))),
    );
    const result = first.then(async ({ racer, index }) => {
      abandonAllBut(racer);
      return { index, result: await racer };
    });
    return abandonable(result, { abandon: abandonAllBut });
  }

  abandon(): void {
    this.#hasLost = true;
    for (const operation of this.#open ?? []) operation.abandon();
  }
}

/** What `then`, `catch` and `finally` make of the promise can be abandoned too. */
function abandonable<T>(promise: Promise<T>, racer: Racer): Promise<T> {
  (promise as Abandonable)[RACER] = racer;
  // biome-ignore lint/suspicious/noThenProperty: it is a promise already.
  promise.then = then;
  return promise;
}

const then: Promise<never>["then"] = function (this: Promise<never>, fulfilled, rejected) {
  const derived = Promise.prototype.then.call(this, fulfilled as never, rejected);
  return abandonable(derived, (this as Abandonable)[RACER] as Racer) as never;
};
