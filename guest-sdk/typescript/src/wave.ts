/** Edition 1: runs a wave's bodies side by side until all have ended, and leaves nothing of them behind. */

import type * as host from "stepwell:task/operations@1.0.0";
import { editionOf, type Group, Runner, type Work } from "./attempt.ts";
import { currentFrame, type Lifetime } from "./frame.ts";
import { Holdings } from "./holdings.ts";
import { drain, dropPending, handleUncaught, hasPending, runRound, wakeAll } from "./loop.ts";
import { currentLifetime, setWave } from "./sides.ts";

export class Wave implements Group, Lifetime {
  /** Whether the last body has ended. */
  isOver = false;
  readonly #attempts: host.Attempt[];
  readonly #runners: Runner[] = [];
  #open = 0;
  #holdings: Holdings | undefined;
  #edition: number | undefined;

  constructor(attempts: host.Attempt[]) {
    this.#attempts = attempts;
  }

  get edition(): number {
    this.#edition ??= editionOf(this.#attempts[0]);
    return this.#edition;
  }

  get holdings(): Holdings {
    this.#holdings ??= new Holdings();
    return this.#holdings;
  }

  run(workOf: (operation: bigint) => Work | undefined): void {
    setWave(this);
    handleUncaught(failOwner);
    this.#open = this.#attempts.length;
    for (let index = 0; index < this.#attempts.length; index++) {
      const attempt = this.#attempts[index] as host.Attempt;
      const runner = new Runner(this, attempt.operation);
      this.#runners.push(runner);
      runner.start(workOf(attempt.operation) as Work, attempt);
    }
    drain();
    while (!this.isOver) {
      if (hasPending()) {
        runRound(true);
      } else {
        this.failAll(new Error("the body awaits a promise that no timer or request can settle"));
        drain();
      }
    }
    if (this.#holdings) {
      wakeAll();
      this.#holdings.end();
      // What the bodies left running must settle as theirs, or it could begin a sleep that replay would not.
      drain();
    }
    dropPending();
    this.#runners.length = 0;
    setWave(undefined);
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

/** A callback that has outlived its body may serve the others, as the timer of a shared batch does. So they fail. */
function failOwner(error: unknown): void {
  if (!currentFrame().owner?.fail(error)) (currentLifetime() as Wave).failAll(error);
}
