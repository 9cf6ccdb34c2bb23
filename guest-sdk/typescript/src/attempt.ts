/** Runs one attempt of a step's body. `turns.ts` and `wave.ts` decide what its end means for the other bodies. */

import * as context from "stepwell:task/context@1.0.0";
import * as host from "stepwell:task/operations@1.0.0";
import { type Blobs, getBlob, putBlob } from "./blobs.ts";
import { ask, fromBody, signalReason } from "./errors.ts";
import { enterFrame, type Frame, type Owner, runInFrame } from "./frame.ts";
import { Holdings } from "./holdings.ts";
import { encode } from "./json.ts";
import { switchTo, takesTurns } from "./sides.ts";

/** One try at a step's body. */
export interface Attempt extends Blobs {
  /** Counts from 1. */
  number: number;
  /** The same on every attempt of this step, and on no other. Send it as an idempotency key. */
  key: string;
  /**
   * Fires if this attempt times out, is interrupted, loses a race or fails. Its reason is that `Failure`.
   * In edition 1 it never fires.
   */
  readonly signal: AbortSignal;
  /** Reads a secret that names this handler as a reader, to sign with. To send one, write `{{secret:NAME}}`. */
  secret(name: string): string;
  /** Adds to the step's and the run's sum of a metric, even if this attempt then fails. */
  reportUsage(metric: string, amount: number): void;
  /** Sends a piece of live output, such as a model's tokens, to whoever watches the run, now or later. */
  emit(chunk: unknown): void;
}

export type Body = (attempt: Attempt) => unknown;

/** A body, and the frame of the code that began its step. */
export interface Work {
  body: Body;
  frame: Frame;
  /** The step's latest attempt, if the bodies take turns. */
  latest: Runner | undefined;
}

/** A wave, or all the attempts that take turns. While none of them is open it is over, and so is what they left running. */
export interface Group {
  isOver: boolean;
  readonly edition: number;
  noteEnd(runner: Runner, completion: host.Completion): void;
}

const HIDDEN: PropertyDescriptor = { enumerable: false };

/** Whether an attempt of this instance had a timer when it failed or was stopped. Other bodies may have relied on that. */
export let hasStoppedTimers = false;

/** The version's edition, which only bodies learn. */
export function editionOf(attempt: host.Attempt | undefined): number {
  return (JSON.parse(attempt?.extra ?? "{}").edition as number | undefined) ?? 1;
}

/** Each step makes one, and the engine is slow to set up fields and `#` members. So this has neither. */
export class Runner implements Owner {
  declare readonly operation: bigint;
  declare isOpen: boolean;
  declare private readonly group: Group;
  declare private stores: Frame["stores"];
  declare private held: Holdings | undefined;
  declare private controller: AbortController | undefined;
  declare private stopReason: host.Failure | undefined;

  constructor(group: Group, operation: bigint) {
    this.group = group;
    this.operation = operation;
    this.isOpen = true;
  }

  get isOver(): boolean {
    return this.stopReason !== undefined || this.group.isOver;
  }

  get edition(): number {
    return this.group.edition;
  }

  get holdings(): Holdings {
    if (this.held) return this.held;
    this.held = new Holdings();
    if (!this.isOpen) this.held.linger();
    return this.held;
  }

  /** Whether the body has its signal, and so may be waiting to be stopped. */
  get hasSignal(): boolean {
    return this.controller !== undefined;
  }

  start({ body, frame }: Work, attempt: host.Attempt): void {
    const { stores } = frame;
    if (stores) this.stores = stores;
    switchTo(this);
    enterFrame({ owner: this, stores });
    this.call(body, attempt);
  }

  private async call(body: Body, attempt: host.Attempt): Promise<void> {
    try {
      const val = encode("the step's result", await body(attemptFor(this, attempt)));
      this.end({ tag: "ok", val });
    } catch (error) {
      this.fail(error);
    }
  }

  private end(completion: host.Completion): void {
    if (!this.isOpen) return;
    // If this throws, the attempt is still open, and so can fail with that error.
    host.complete(this.operation, completion);
    this.isOpen = false;
    this.group.noteEnd(this, completion);
  }

  fail(error: unknown): boolean {
    if (!this.isOpen) return false;
    this.end({ tag: "err", val: fromBody(error, this.edition) });
    return true;
  }

  /** Lets the timers and requests of a successful attempt go on, since another body may be waiting for them. */
  linger(): void {
    this.held?.linger();
  }

  /** Fires the signal, and ends the attempt's timers and requests. What remains of its code is only clean-up. */
  stop(reason: host.Failure): void {
    if (this.stopReason) return;
    this.isOpen = false;
    this.stopReason = reason;
    switchTo(this);
    // The signal comes first, so that a request which obeys it fails with its reason.
    const controller = this.controller;
    if (controller) runInFrame({ owner: this, stores: this.stores }, () => controller.abort(signalReason(reason)));
    if (this.held?.hasTimers) hasStoppedTimers = true;
    this.held?.end();
  }

  signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.stopReason) this.controller.abort(signalReason(this.stopReason));
    }
    return this.controller.signal;
  }
}

function attemptFor(runner: Runner, { operation, number, idempotencyKey: key }: host.Attempt): Attempt {
  // By the time that an ended attempt's code runs, the step's number may stand for its next attempt.
  const attempt: Attempt = {
    number,
    key,
    secret,
    putBlob,
    getBlob,
    reportUsage(metric, amount): void {
      const options = takesTurns && !runner.isOpen ? undefined : `{"operation":${operation}}`;
      ask(() => context.reportUsage(metric, amount, options));
    },
    emit(chunk): void {
      if (takesTurns && !runner.isOpen) return;
      ask(() => context.emit(encode("the chunk", chunk), `{"operation":${operation}}`));
    },
    get signal(): AbortSignal {
      return runner.signal();
    },
  };
  // A handler of edition 1 may send an attempt's JSON, which must stay as it was.
  return takesTurns ? attempt : Object.defineProperty(attempt, "signal", HIDDEN);
}

function secret(name: string): string {
  return ask(() => context.secret(name));
}
