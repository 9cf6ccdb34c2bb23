/** Sends the answers of tasks. Those that become ready during one request go out together in the next. */

import { StepwellError } from "../errors.ts";
import type { Schema } from "../schemas.ts";
import { isRefusal, type Link } from "./link.ts";
import { inPlaceOf, type Outcome } from "./outcome.ts";
import { nextTurn } from "./runtime.ts";

const BATCH_ITEMS = 1000;
const BATCH_BYTES = 256 << 10;
/** With these codes the task needs no answer any more. */
const CLOSED = ["task-closed", "task-not-found", "run-not-found"];
/** These faults of a run do not pass, so its answer is given up. */
const LASTING = ["damaged", "too-new"];
/** The wait before an answer that the host has failed to store is sent again. */
const PASSING_DELAY_MS = 1000;

interface Answer {
  token: string;
  outcome: Outcome;
  /** Whether it stands in for one that the host has refused. */
  isSecond: boolean;
  /** Whether the host has failed to store it before. */
  isRepeated?: boolean;
  done(): void;
}

type Refusal = Pick<Schema<"Problem">, "code" | "detail"> & { status?: number };

/** Unlike a proxy's 5xx, the host's own may concern one run. Insisting on that answer would hold up all the others. */
function isHostsFault(error: unknown): error is StepwellError {
  return error instanceof StepwellError && error.code !== "unreachable" && (error.status ?? 0) >= 500;
}

export class Answers {
  readonly #ready: Answer[] = [];
  #isSending = false;

  /** When `closed` fires, the answers that are left are given up. */
  constructor(
    private readonly link: Link,
    private readonly closed: AbortSignal,
  ) {}

  /** Calls `done` when the host has the answer, or needs none. */
  add(token: string, outcome: Outcome, done: () => void): void {
    this.#queue({ token, outcome, isSecond: false, done });
  }

  #queue(answer: Answer): void {
    this.#ready.push(answer);
    if (!this.#isSending) void this.#sendAll();
  }

  async #sendAll(): Promise<void> {
    this.#isSending = true;
    // The tasks of one claim often end in the same turn.
    await nextTurn();
    while (this.#ready.length > 0 && !this.closed.aborted) await this.#send(this.#takeBatch());
    this.#isSending = false;
  }

  #takeBatch(): Answer[] {
    let bytes = 0;
    const beyond = this.#ready.findIndex(({ token, outcome }, index) => {
      bytes += token.length + outcome.bytes;
      return index === BATCH_ITEMS || (index > 0 && bytes > BATCH_BYTES);
    });
    return this.#ready.splice(0, beyond < 0 ? this.#ready.length : beyond);
  }

  async #send(batch: Answer[]): Promise<void> {
    const [first, second] = batch as [Answer, Answer?];
    if (!second) return this.#sendAlone(first);
    const items = batch.map(
      ({ token, outcome }) => `{"token":${JSON.stringify(token)},"${outcome.kind}":${outcome.json}}`,
    );
    try {
      const sent = await this.link.insist<Schema<"TaskReceipts">>("tasks/answers", `{"items":[${items}]}`, this.closed);
      if (sent) for (const [index, answer] of batch.entries()) this.#settle(answer, sent.reply.items[index]?.error);
    } catch {
      // One answer may have spoilt the whole request.
      for (const answer of batch) await this.#sendAlone(answer);
    }
  }

  async #sendAlone(answer: Answer): Promise<void> {
    const { kind, json } = answer.outcome;
    const [verb, body] = kind === "result" ? ["complete", `{"result":${json}}`] : ["fail", json];
    try {
      const path = `tasks/${encodeURIComponent(answer.token)}/${verb}`;
      if (await this.link.insist(path, body, this.closed, isHostsFault)) answer.done();
    } catch (error) {
      // Any other error is the token's denial, which closes the worker.
      if (!isRefusal(error) && !isHostsFault(error)) return;
      this.#settle(answer, {
        code: error.status === 413 ? "too-large" : error.code,
        detail: error.message,
        status: error.status ?? 0,
      });
    }
  }

  #settle(answer: Answer, refusal: Refusal | null | undefined): void {
    if (!refusal || CLOSED.includes(refusal.code)) {
      answer.done();
    } else if ((refusal.status ?? 0) >= 500 && !LASTING.includes(refusal.code)) {
      if (!answer.isRepeated) this.link.log(`${refusal.detail}. The worker keeps trying`);
      // It waits outside the queue, so that one run's trouble delays no other answer.
      setTimeout(() => this.#queue({ ...answer, isRepeated: true }), PASSING_DELAY_MS);
    } else if (answer.isSecond || (refusal.status ?? 0) >= 500) {
      this.link.log(`the host refused a task's answer, so its lease will lapse: ${refusal.detail}`);
      answer.done();
    } else {
      this.#queue({ ...answer, outcome: inPlaceOf(answer.outcome, refusal.code, refusal.detail), isSecond: true });
    }
  }
}
