/** Runs a wave's bodies side by side, and leaves nothing of them behind. */

import * as context from "stepwell:task/context@1.0.0";
import * as host from "stepwell:task/operations@1.0.0";
import { ask, fromBody } from "./errors.ts";
import { currentFrame, enterFrame, type Frame, type Owner } from "./frame.ts";
import { encode } from "./json.ts";
import { drain, dropPending, handleUncaught, turn } from "./loop.ts";

/** One try at a step's body. */
export interface Attempt {
  /** Counts from 1. */
  number: number;
  /** The same on every attempt of this step, and on no other. Send it as an idempotency key. */
  key: string;
  /** Reads a secret that names this handler as a reader, to sign with. To send one, write `{{secret:NAME}}`. */
  secret(name: string): string;
  /** Adds to the step's and the run's sum of a metric, even if this attempt then fails. */
  reportUsage(metric: string, amount: number): void;
  /** Sends a piece of live output, such as a model's tokens, to whoever watches the run. It is not stored. */
  emit(chunk: unknown): void;
}

export type Body = (attempt: Attempt) => unknown;

/** A body, and the frame of the code that began its step. */
export interface Work {
  body: Body;
  frame: Frame;
}

/** The wave whose code is running. Without one, it is handler code. */
export let wave: Wave | undefined;

export class Wave {
  /** Whether the last body has ended. */
  isOver = false;
  readonly #attempts: host.Attempt[];
  readonly #runners: Runner[] = [];
  #open = 0;
  #cleanUps: Set<() => void> | undefined;
  #edition: number | undefined;

  constructor(attempts: host.Attempt[]) {
    this.#attempts = attempts;
  }

  /** The version's edition, which only bodies learn. */
  get edition(): number {
    this.#edition ??= (JSON.parse(this.#attempts[0]?.extra ?? "{}").edition as number | undefined) ?? 1;
    return this.#edition;
  }

  /** Calls `cleanUp` when the last body has ended, once however often it is given. */
  onEnd(cleanUp: () => void): void {
    this.#cleanUps ??= new Set();
    this.#cleanUps.add(cleanUp);
  }

  offEnd(cleanUp: () => void): void {
    this.#cleanUps?.delete(cleanUp);
  }

  run(workOf: (operation: bigint) => Work): void {
    wave = this;
    handleUncaught(failOwner);
    this.#open = this.#attempts.length;
    for (let index = 0; index < this.#attempts.length; index++) {
      const attempt = this.#attempts[index] as host.Attempt;
      const { body, frame } = workOf(attempt.operation);
      const owner = new Runner(this, attempt.operation);
      this.#runners.push(owner);
      enterFrame({ owner, stores: frame.stores });
      owner.call(body, attempt);
    }
    drain();
    while (!this.isOver) {
      if (!turn()) {
        this.failAll(new Error("the body awaits a promise that no timer or request can settle"));
        drain();
      }
    }
    if (this.#cleanUps) {
      for (const cleanUp of this.#cleanUps) cleanUp();
      // What the bodies left running must settle as theirs, or it could begin a sleep that replay would not.
      drain();
    }
    dropPending();
    this.#runners.length = 0;
    wave = undefined;
  }

  noteEnd(): void {
    if (--this.#open > 0) return;
    this.isOver = true;
    // From here on the host's clock and random numbers are those of handler code, so nothing more may be started.
    dropPending();
  }

  failAll(error: unknown): void {
    for (const runner of this.#runners) runner.fail(error);
  }
}

class Runner implements Owner {
  #isOpen = true;

  constructor(
    private readonly wave: Wave,
    private readonly operation: bigint,
  ) {}

  async call(body: Body, attempt: host.Attempt): Promise<void> {
    try {
      const val = encode("the step's result", await body(attemptFor(attempt)));
      this.#end({ tag: "ok", val });
    } catch (error) {
      this.fail(error);
    }
  }

  #end(completion: host.Completion): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    host.complete(this.operation, completion);
    this.wave.noteEnd();
  }

  fail(error: unknown): boolean {
    if (!this.#isOpen) return false;
    this.#end({ tag: "err", val: fromBody(error, this.wave.edition) });
    return true;
  }
}

/** A callback that has outlived its body may serve the others, as the timer of a shared batch does. So they fail. */
function failOwner(error: unknown): void {
  if (!currentFrame().owner?.fail(error)) wave?.failAll(error);
}

function attemptFor({ operation, number, idempotencyKey: key }: host.Attempt): Attempt {
  return {
    number,
    key,
    secret,
    reportUsage(metric, amount): void {
      ask(() => context.reportUsage(metric, amount, `{"operation":${operation}}`));
    },
    emit(chunk): void {
      ask(() => context.emit(encode("the chunk", chunk), `{"operation":${operation}}`));
    },
  };
}

function secret(name: string): string {
  return ask(() => context.secret(name));
}
