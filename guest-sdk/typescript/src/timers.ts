/** In handler code a timer is a durable sleep, which ends with its racer. In a body it is real, and ends with its `Lifetime`. */

import * as host from "stepwell:task/operations@1.0.0";
import { isBuilding } from "./building.ts";
import { millis } from "./duration.ts";
import { currentFrame, type Frame, runInFrame } from "./frame.ts";
import { addImmediate, addTimer, reportUncaught, type Task } from "./loop.ts";
import { abandon, begin } from "./operations.ts";
import { Scope } from "./scope.ts";
import { currentLifetime, takesTurns } from "./sides.ts";
import { removeTimer } from "./timer-queue.ts";

type Callback = (...values: unknown[]) => void;

/** Release 1 ended a longer timer of a body after this time. */
const LONGEST_REAL_MS = 2 ** 31 - 1;

const armed = new Map<number, Timeout>();
// Counted apart, odd and even, so that a body does not shift the numbers that handler code sees.
const lastIds = { handler: -1, body: 0 };

/** A timer, with the methods that Node.js gives it. As a number it is the timer's id. */
export class Timeout {
  readonly #id: number;
  readonly #lifetime = currentLifetime();
  /** A racer that refreshes the timer does not become its owner. */
  readonly #frame = currentFrame();
  readonly #duration: number;
  readonly #repeats: boolean;
  readonly #callback: () => void;
  #disarm: (() => void) | undefined;
  #isCleared = false;
  #hasRef = true;

  constructor(repeats: boolean, callback: Callback, delay: unknown, values: unknown[]) {
    checkCallback(callback);
    const side = this.#lifetime ? "body" : "handler";
    lastIds[side] += 2;
    this.#id = lastIds[side];
    this.#duration = millis(Number(delay) || 0);
    this.#repeats = repeats;
    this.#callback = () => callback.apply(this, values);
    this.#arm();
  }

  #arm(): void {
    const lifetime = currentLifetime();
    if (lifetime?.isOver) return;
    const fire = (): void => {
      this.#stop();
      if (this.#repeats) this.#arm();
      this.#callback();
    };
    if (lifetime || isBuilding()) {
      const timer = addTimer(Math.min(this.#duration, LONGEST_REAL_MS), fire);
      const held = { due: timer.due, end: () => this.#stop() };
      const holdings = lifetime?.holdings;
      this.#disarm = () => {
        removeTimer(timer);
        holdings?.releaseTimer(held);
      };
      armed.set(this.#id, this);
      // If too many timers are left over, this may stop the new one at once.
      holdings?.addTimer(held);
    } else {
      const scopes = Scope.enclosing(this.#frame);
      if (Scope.haveLost(scopes)) return;
      const abandonSleep = durable(this.#duration, this.#frame, fire);
      const held = { abandon: () => void this.close() };
      this.#disarm = () => {
        abandonSleep();
        Scope.release(scopes, held);
      };
      armed.set(this.#id, this);
      Scope.hold(scopes, held);
    }
  }

  #stop(): void {
    this.#disarm?.();
    this.#disarm = undefined;
    armed.delete(this.#id);
  }

  /** Starts the wait again. Neither side can do that to a timer of the other, nor can a wave to another wave's. */
  refresh(): this {
    const lifetime = currentLifetime();
    const isOwn = takesTurns ? !lifetime === !this.#lifetime : lifetime === this.#lifetime;
    if (this.#isCleared || !isOwn || lifetime?.isOver) return this;
    this.#disarm?.();
    this.#arm();
    return this;
  }

  close(): this {
    // Replay would not repeat what a body does to a timer of handler code.
    if (takesTurns && !this.#lifetime && currentLifetime()) return this;
    this.#isCleared = true;
    this.#stop();
    return this;
  }

  // No timer keeps a run or an attempt from ending, so these three matter only during the build.
  ref(): this {
    this.#hasRef = true;
    return this;
  }

  unref(): this {
    this.#hasRef = false;
    return this;
  }

  hasRef(): boolean {
    return this.#hasRef;
  }

  [Symbol.toPrimitive](): number {
    return this.#id;
  }

  toJSON(): number {
    return this.#id;
  }
}

function checkCallback(callback: unknown): void {
  if (typeof callback !== "function") throw new TypeError(`a timer needs a function, and got ${typeof callback}`);
}

function durable(duration: number, frame: Frame, fire: () => void): () => void {
  const finish = (outcome: host.Outcome): void => {
    // A cancel fails the sleep, and a timer has nobody to tell.
    if (outcome.tag === "failed") return;
    try {
      runInFrame(frame, fire);
    } catch (error) {
      reportUncaught(error);
    }
  };
  const number = begin(() => host.sleep("timer", duration), { finish });
  return () => void abandon(number);
}

/** Whether top-level code has a timer that would keep Node.js running. */
export function hasNeededTimer(): boolean {
  return [...armed.values()].some((timer) => timer.hasRef());
}

export function clearTimers(): void {
  for (const timer of armed.values()) timer.close();
}

export function setTimeout(callback: Callback, delay?: unknown, ...values: unknown[]): Timeout {
  return new Timeout(false, callback, delay, values);
}

export function setInterval(callback: Callback, delay?: unknown, ...values: unknown[]): Timeout {
  return new Timeout(true, callback, delay, values);
}

export function clearTimeout(timer: unknown): void {
  (timer instanceof Timeout ? timer : armed.get(Number(timer)))?.close();
}

/** It takes no time, so in handler code it needs no entry in the journal. */
export class Immediate {
  readonly #task: Task;

  constructor(callback: Callback, values: unknown[]) {
    checkCallback(callback);
    this.#task = addImmediate(() => callback.apply(this, values));
  }

  close(): void {
    this.#task.callback = undefined;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }

  hasRef(): boolean {
    return true;
  }
}

export function setImmediate(callback: Callback, ...values: unknown[]): Immediate {
  return new Immediate(callback, values);
}

export function clearImmediate(immediate: unknown): void {
  if (immediate instanceof Immediate) immediate.close();
}
