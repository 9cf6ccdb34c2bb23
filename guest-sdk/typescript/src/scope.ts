/** Knows which operations and timers belong to a racer, so that a loser's can be abandoned. */

import type { Outcome } from "stepwell:task/operations@1.0.0";
import type { Work } from "./attempt.ts";
import { builtEdition } from "./building.ts";
import { currentFrame, type Frame, runInFrame } from "./frame.ts";
import { abandon, begin, LostRace, type Pending } from "./operations.ts";
import { currentLifetime } from "./sides.ts";

interface Racer {
  abandon(): void;
}

// A property, since a WeakMap would keep each promise and its result until the rare full collection.
const RACER = Symbol("racer");
type Abandonable = { [RACER]?: Racer };

/** All the scopes that some code is in. It has lost if any of them has. */
type Scopes = readonly Scope[];

const NONE: Scopes = [];

/** Its fields are only declared, for speed, as those of `Runner` are. */
class Operation<T> implements Pending, Racer {
  declare number: bigint;
  declare work: Work | undefined;
  declare private readonly scopes: Scopes;
  declare private readonly read: (outcome: Outcome) => T;
  declare private resolve: ((value: T) => void) | undefined;
  declare private reject: ((error: unknown) => void) | undefined;

  constructor(scopes: Scopes, read: (outcome: Outcome) => T, work: Work | undefined) {
    this.scopes = scopes;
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
    if (this.scopes !== NONE) Scope.release(this.scopes, this);
    this.resolve = this.reject = this.work = undefined;
  }
}

/** A frame's key for the scopes that its code is in, whatever context it uses. */
const ENCLOSING = {};
/** A frame's key for the scopes that its code is not in, even if it uses their contexts. */
const OUTLIVED = {};

/** Whether any frame has had one of those keys. Until then no operation needs to look at its frame. */
let isInFrames = false;

function scopesAt(key: object, { stores }: Frame): Scopes {
  return (stores?.get(key) as Scopes | undefined) ?? NONE;
}

export class Scope implements Racer {
  /** This scope and those around it. The outermost scope never loses, so it is in no such list. */
  readonly #lineage: Scopes;
  readonly #open = new Set<Racer>();
  #hasLost = false;

  constructor(outer?: Scopes) {
    this.#lineage = outer ? [this, ...outer] : NONE;
  }

  /** Runs `code` in a new scope, which has each operation and timer that it begins, also after an `await`. */
  static enclose<T>(code: (scope: Scope) => T): T {
    return new Scope(Scope.enclosing(currentFrame())).#enclose(code);
  }

  static enclosing(frame: Frame): Scopes {
    return scopesAt(ENCLOSING, frame);
  }

  static haveLost(scopes: Scopes): boolean {
    for (let index = 0; index < scopes.length; index++) if ((scopes[index] as Scope).#hasLost) return true;
    return false;
  }

  static hold(scopes: Scopes, racer: Racer): void {
    for (let index = 0; index < scopes.length; index++) (scopes[index] as Scope).#open.add(racer);
  }

  static release(scopes: Scopes, racer: Racer): void {
    for (let index = 0; index < scopes.length; index++) (scopes[index] as Scope).#open.delete(racer);
  }

  #enclose<T>(code: (scope: Scope) => T): T {
    isInFrames = true;
    const { owner, stores } = currentFrame();
    return runInFrame({ owner, stores: new Map(stores).set(ENCLOSING, this.#lineage) }, () => code(this));
  }

  /** Returns the scopes of the running code, if it uses this scope's context. */
  #current(): Scopes {
    if (!isInFrames) return this.#lineage;
    const frame = currentFrame();
    const enclosing = scopesAt(ENCLOSING, frame);
    if (this.#lineage === NONE || this.#lineage === enclosing) return enclosing;
    const outlived = scopesAt(OUTLIVED, frame);
    return [...this.#lineage.filter((scope) => !enclosing.includes(scope) && !outlived.includes(scope)), ...enclosing];
  }

  /** Returns the current frame, changed so that its code outlives the racers that the running code is in. */
  outlivingFrame(): Frame {
    const [frame, scopes] = [currentFrame(), this.#current()];
    if (scopes.length === 0) return frame;
    isInFrames = true;
    const outlived = [...scopes, ...scopesAt(OUTLIVED, frame)];
    return { ...frame, stores: new Map(frame.stores).set(ENCLOSING, NONE).set(OUTLIVED, outlived) };
  }

  /** A loser that awaits a promise from outside its race does go on, and must not change the run then. */
  refuseLoser(call: string): void {
    if (builtEdition === 1 || currentLifetime() || !Scope.haveLost(this.#current())) return;
    throw new LostRace("abandoned", `a racer that has lost cannot call \`${call}\`; call it after the race`);
  }

  /** An operation that is abandoned never settles, so the code that awaits it goes no further. */
  operation<T>(start: () => bigint, read: (outcome: Outcome) => T, work?: Work): Promise<T> {
    const scopes = this.#current();
    if (scopes !== NONE && Scope.haveLost(scopes)) return new Promise(() => {});
    const operation = new Operation(scopes, read, work);
    try {
      operation.number = begin(start, operation);
    } catch (refusal) {
      return Promise.reject(refusal);
    }
    if (scopes !== NONE) Scope.hold(scopes, operation);
    return abandonable(operation.promise(), operation);
  }

  /** Runs `code` in a new scope, and makes its promise a racer that stands for all that the code begins. */
  asRacer<T>(code: (hasLost: () => boolean) => Promise<T>): Promise<T> {
    const scope = new Scope(this.#current());
    const hasLost = (): boolean => Scope.haveLost(scope.#lineage);
    return scope.#enclose(() => abandonable(code(hasLost), scope));
  }

  /** A racer that is a function gets a scope of its own. */
  race(racers: readonly (PromiseLike<unknown> | ((scope: Scope) => unknown))[]): Promise<unknown> {
    if (racers.length === 0) return Promise.reject(new TypeError("a race needs at least one racer"));
    const running = racers.map((racer) => {
      if (typeof racer !== "function") return racer;
      const scope = new Scope(this.#current());
      const start = (): unknown => (builtEdition === 1 ? racer(scope) : scope.#enclose(racer));
      return abandonable(new Promise((resolve) => resolve(start())), scope);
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
    for (const racer of this.#open) racer.abandon();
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
