/** One claimed task: its function, its heartbeats and its answer. */

import {
  type BlobData,
  type BlobHandle,
  type GetBlobOptions,
  getBlob,
  type PutBlobOptions,
  putBlob,
} from "../blobs.ts";
import { Failure } from "../failure.ts";
import type { Schema } from "../schemas.ts";
import type { Answers } from "./answers.ts";
import { isRefusal, type Link } from "./link.ts";
import { failed, inWords, type Outcome, returned, thrown } from "./outcome.ts";
import { after, LONGEST_TIMER_MS } from "./runtime.ts";

/** A function that runs on for this long after its signal has fired is reported. */
const CLEAN_UP_MS = 5000;

/** What a task's function gets beside its input. */
export interface Task {
  /** The same on every attempt of this call, and on no other. Use it as an idempotency key. */
  readonly key: string;
  /** Counts from 1. */
  readonly attempt: number;
  /** The id of the run that made the call. */
  readonly run: string;
  /** Fires when the result is no longer wanted, with a `Failure` whose code is `cancelled`, `timeout` or `interrupted`. */
  readonly signal: AbortSignal;
  /** As the client's `putBlob`. By default it obeys the task's signal. */
  putBlob(data: BlobData, options?: PutBlobOptions): Promise<BlobHandle>;
  /** As the client's `getBlob`. By default it obeys the task's signal. */
  getBlob(handle: BlobHandle, options?: GetBlobOptions): Promise<Response>;
}

// biome-ignore lint/suspicious/noExplicitAny: each function declares its own input, or uses it untyped.
export type TaskFunction = (input: any, task: Task) => unknown;

/** What an attempt needs of its worker. */
export interface Owner {
  link: Link;
  answers: Answers;
  /** Its function has ended. */
  freePlace(attempt: Attempt): void;
  /** The host has its answer, or needs none. This may be said twice. */
  release(attempt: Attempt): void;
}

export class Attempt {
  /** Whether its outcome is still open. */
  #isOpen = true;
  /** Most functions never ask for their signal, and Node.js makes a controller's only then. */
  readonly #controller = new AbortController();
  readonly #beats: ReturnType<typeof setInterval>;
  /** Cancels the timeout, or once the signal has fired, the limit for cleaning up. */
  #cancelTimer: () => void;

  constructor(
    private readonly claimed: Schema<"Task">,
    private readonly owner: Owner,
  ) {
    const { heartbeat_ms, timeout_ms } = claimed;
    this.#beats = setInterval(() => this.#beat(), Math.min(heartbeat_ms / 3, LONGEST_TIMER_MS));
    this.#cancelTimer = after(timeout_ms, () => this.fail("timeout", `the task took more than ${timeout_ms} ms`));
  }

  async perform(work: TaskFunction): Promise<void> {
    let outcome: Outcome;
    try {
      // It may have been closed while it waited for the functions before it.
      this.#controller.signal.throwIfAborted();
      outcome = returned(await work(this.claimed.input, this.#task()));
    } catch (error) {
      outcome = thrown(error);
    }
    this.#cancelTimer();
    if (this.#isOpen) {
      this.#answer(outcome);
      if (outcome.kind === "error") this.owner.link.log(`${this.#name()} failed with ${inWords(outcome)}`);
    }
    this.owner.freePlace(this);
  }

  /** Aborts the function, if it is running, and has the call tried again. */
  fail(code: string, message: string): void {
    if (!this.#isOpen) return;
    this.#answer(failed({ code, message, retryable: true }));
    this.#abort(code, message);
  }

  /** Aborts the function, if it is running, and gives no answer. */
  drop(code: string, message: string): void {
    if (this.#isOpen) this.#abort(code, message);
    this.#release();
  }

  /** Leaves no timer that would keep the process alive. */
  close(): void {
    this.drop("interrupted", "the worker has stopped");
    this.#cancelTimer();
  }

  #task(): Task {
    const { key, attempt, run } = this.claimed;
    const { connection } = this.owner.link;
    const controller = this.#controller;
    return {
      key,
      attempt,
      run,
      get signal(): AbortSignal {
        return controller.signal;
      },
      putBlob: (data, options) => putBlob(connection, data, { signal: controller.signal, ...options }),
      getBlob: (handle, options) => getBlob(connection, handle, { signal: controller.signal, ...options }),
    };
  }

  #name(): string {
    const { task, run } = this.claimed;
    return `the task ${JSON.stringify(task)} of the run ${JSON.stringify(run)}`;
  }

  #answer(outcome: Outcome): void {
    this.#isOpen = false;
    this.owner.answers.add(this.claimed.token, outcome, () => this.#release());
  }

  #abort(code: string, message: string): void {
    this.#isOpen = false;
    this.#cancelTimer();
    this.#cancelTimer = after(CLEAN_UP_MS, () => {
      this.owner.link.log(`${this.#name()} ignores its signal, and keeps its place until it returns`);
    });
    this.#controller.abort(new Failure(code, message, { retryable: true }));
  }

  #release(): void {
    clearInterval(this.#beats);
    this.owner.release(this);
  }

  /** A beat that fails is not repeated, since the next one is due soon. */
  async #beat(): Promise<void> {
    const { token, heartbeat_ms } = this.claimed;
    const path = `tasks/${encodeURIComponent(token)}/heartbeat`;
    // A slow beat may still have renewed the lease, and may bring a cancel.
    const limitMs = Math.min(Math.max(heartbeat_ms, 5000), 45_000);
    const isClosed = await this.owner.link.post<Schema<"Heartbeat"> | undefined>(path, "{}", limitMs).then(
      (reply) => reply?.cancelled,
      (error) => isRefusal(error) && error.code === "task-not-found",
    );
    if (isClosed) this.drop("cancelled", "the call was cancelled, lost a race, or has gone on without this attempt");
  }
}
