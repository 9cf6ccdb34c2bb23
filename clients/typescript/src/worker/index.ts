/** A worker: it claims the tasks of one queue, and runs a function for each. */

import { type ClientOptions, Connection } from "../connection.ts";
import type { Schema } from "../schemas.ts";
import { Answers } from "./answers.ts";
import { Attempt, type Owner, type TaskFunction } from "./attempt.ts";
import { Link } from "./link.ts";
import { after, nextTurn, onStopSignal, processName, variable } from "./runtime.ts";

/** A stop waits for the claim that is in flight, so this is short. */
const CLAIM_WAIT = "2s";
const MOST_PER_CLAIM = 1000;
/** Once functions have held the event loop for this long, the worker takes a breath for its own requests. */
const LONGEST_BLOCK_MS = 50;
const BREATH_MS = 10;
/** How long a worker whose grace period is over still tries to deliver its answers. */
const LAST_ANSWERS_MS = 5000;

export interface WorkerOptions extends Omit<ClientOptions, "retry_ms"> {
  /** By default "default". */
  queue?: string | undefined;
  /** The function for each task's name. The worker claims no other task. */
  tasks: Record<string, TaskFunction>;
  /** How many functions may run at once. By default 10. */
  concurrency?: number | undefined;
  /** By default `STEPWELL_URL`, or else `http://127.0.0.1:7230`. */
  url?: string | undefined;
  /** By default `STEPWELL_TOKEN`. It needs the role `work`. */
  token?: string | undefined;
  /** The worker's name in the journal and in `stepwell queues`. By default the machine's name and the process's id. */
  name?: string | undefined;
  /** How long a stop waits for running tasks before it aborts them. By default 20,000. */
  grace_ms?: number | undefined;
  /** Hears of failed tasks, and of trouble such as a host that is away. By default it goes to standard error. */
  log?: ((message: string) => void) | undefined;
}

export interface Worker {
  /**
   * Performs tasks until `stop`, SIGINT or SIGTERM, and outlasts a host that is away. It rejects if the host refuses the
   * token or the worker's options. A second signal ends the grace period.
   */
  run(): Promise<void>;
  /** Claims no more tasks, and resolves when the running ones have ended or their grace period has. */
  stop(): Promise<void>;
}

export function worker(options: WorkerOptions): Worker {
  const loop = new Loop(options);
  let running: Promise<void> | undefined;
  return {
    run() {
      running ??= loop.run();
      return running;
    },
    async stop() {
      loop.stop();
      // Its error is for the caller of `run`.
      await running?.catch(() => {});
    },
  };
}

class Loop implements Owner {
  readonly link: Link;
  readonly answers: Answers;
  readonly #tasks: Map<string, TaskFunction>;
  readonly #queue: string;
  readonly #name: string;
  readonly #concurrency: number;
  readonly #graceMs: number;
  /** The attempts whose functions have a place. */
  readonly #running = new Set<Attempt>();
  /** The attempts whose leases the worker holds. */
  readonly #held = new Set<Attempt>();
  readonly #stopping = new AbortController();
  readonly #closed = new AbortController();
  #isInHurry = false;
  #fatal: { error: unknown } | undefined;
  /** Has `#until` look again. */
  #wake = (): void => {};

  constructor(options: WorkerOptions) {
    checkOptions(options);
    const { url = variable("STEPWELL_URL"), token = variable("STEPWELL_TOKEN"), log = warn } = options;
    this.#tasks = new Map(Object.entries(options.tasks).map(([name, work]) => [name, work.bind(options.tasks)]));
    this.#queue = options.queue ?? "default";
    this.#name = options.name ?? processName();
    this.#concurrency = options.concurrency ?? 10;
    this.#graceMs = options.grace_ms ?? 20_000;
    this.link = new Link(new Connection({ ...options, url, token }), log, (error) => this.#giveUp(error));
    this.answers = new Answers(this.link, this.#closed.signal);
  }

  async run(): Promise<void> {
    const stopListening = onStopSignal(() => {
      this.#isInHurry = this.#stopping.signal.aborted;
      // A third signal ends the process, as it would without a worker.
      if (this.#isInHurry) stopListening();
      this.stop();
    });
    try {
      await this.#claimAll().catch((error) => this.#giveUp(error));
      await this.#drain();
    } finally {
      stopListening();
      this.#closed.abort();
      for (const attempt of [...this.#running, ...this.#held]) attempt.close();
    }
    if (this.#fatal) throw this.#fatal.error;
  }

  stop(): void {
    this.#stopping.abort();
    this.#wake();
  }

  freePlace(attempt: Attempt): void {
    this.#running.delete(attempt);
    this.#wake();
  }

  release(attempt: Attempt): void {
    this.#held.delete(attempt);
    this.#wake();
  }

  #giveUp(error: unknown): void {
    this.#fatal ??= { error };
    this.stop();
  }

  /** A place is free again while its answer is on the way, but answers that cannot be delivered must not pile up. */
  #freePlaces(): number {
    return Math.min(this.#concurrency - this.#running.size, 2 * this.#concurrency - this.#held.size, MOST_PER_CLAIM);
  }

  async #claimAll(): Promise<void> {
    const path = `queues/${encodeURIComponent(this.#queue)}/claim?wait=${CLAIM_WAIT}`;
    const { signal } = this.#stopping;
    const tasks = [...this.#tasks.keys()];
    while (!signal.aborted) {
      const body = JSON.stringify({ tasks, limit: this.#freePlaces(), worker: this.#name });
      const claim = await this.link.insist<Schema<"ClaimedTasks">>(path, body, signal);
      await this.#start(claim?.reply.items ?? []);
      await this.#until(() => signal.aborted || this.#freePlaces() > 0);
      // Functions often end together, and one claim then fills all their places.
      await nextTurn();
    }
  }

  async #start(claimed: Schema<"Task">[]): Promise<void> {
    const attempts = claimed.map(
      (task) => [new Attempt(task, this), this.#tasks.get(task.task) as TaskFunction] as const,
    );
    for (const [attempt] of attempts) {
      this.#running.add(attempt);
      this.#held.add(attempt);
    }
    let since = performance.now();
    for (const [attempt, work] of attempts) {
      // Functions that block would otherwise run back to back, and no heartbeat or answer could leave in between.
      if (performance.now() - since > LONGEST_BLOCK_MS) {
        await new Promise<void>((resolve) => after(BREATH_MS, resolve));
        since = performance.now();
      }
      void attempt.perform(work);
    }
  }

  async #drain(): Promise<void> {
    const isAnswered = (): boolean => this.#fatal !== undefined || this.#held.size === 0;
    const isDone = (): boolean => this.#fatal !== undefined || this.#held.size + this.#running.size === 0;
    if (this.#running.size > 0 && !this.#fatal) {
      this.link.log(`the worker is stopping, and waits up to ${this.#graceMs} ms for its running tasks`);
    }
    await this.#until(() => isDone() || this.#isInHurry, this.#graceMs);
    if (this.#fatal) return;
    for (const attempt of this.#running) attempt.fail("interrupted", "the task's worker was stopped");
    await this.#until(isAnswered, LAST_ANSWERS_MS);
    if (!isAnswered()) this.link.log(`the worker stops with answers that the host has not taken: ${this.#held.size}`);
  }

  async #until(isTrue: () => boolean, limitMs?: number): Promise<void> {
    let isLate = false;
    const giveUp = (): void => {
      isLate = true;
      this.#wake();
    };
    const cancelTimer = limitMs === undefined ? undefined : after(limitMs, giveUp);
    while (!isTrue() && !isLate) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    cancelTimer?.();
  }
}

const OPTIONS = ["queue", "tasks", "concurrency", "url", "token", "namespace", "name", "grace_ms", "log"];

function checkOptions(options: WorkerOptions): void {
  const { tasks, concurrency = 1, grace_ms = 0 } = options;
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown) throw new TypeError(`a worker has no option \`${unknown}\`; it has ${OPTIONS.join(", ")}`);
  const functions = Object.values(tasks ?? {});
  if (functions.length === 0 || functions.some((work) => typeof work !== "function")) {
    throw new TypeError("a worker's `tasks` must be an object that has a function for each task's name");
  }
  if (!Number.isSafeInteger(concurrency) || concurrency < 1) {
    throw new RangeError(`a worker's \`concurrency\` is a whole number from 1, not ${concurrency}`);
  }
  if (!(grace_ms >= 0)) throw new RangeError(`a worker's \`grace_ms\` is a number from 0, not ${grace_ms}`);
}

function warn(message: string): void {
  console.warn(`stepwell worker: ${message}`);
}
