/** Start, signal and watch Stepwell runs, and perform their tasks. Options and replies have the names of the HTTP API. */

import { createParser, type EventSourceMessage } from "eventsource-parser";
import { type BlobData, type BlobHandle, type GetBlobOptions, getBlob, type PutBlobOptions, putBlob } from "./blobs.ts";
import { breathe, type ClientOptions, Connection } from "./connection.ts";
import { StepwellError } from "./errors.ts";
import { queryOf, type RunFilter } from "./filter.ts";
import { follow } from "./follow.ts";
import { decode, encode } from "./json.ts";
import type { Schema } from "./schemas.ts";
import type {
  AskOptions,
  Chunk,
  Entry,
  Link,
  LinkOptions,
  LinkUpdate,
  Receipt,
  Run,
  RunCounts,
  SendOptions,
  StartOptions,
} from "./types.ts";

export { Failure, type FailureOptions } from "./failure.ts";
export type { RunFilter, Time } from "./filter.ts";
export type * from "./types.ts";
export type { Task, TaskFunction } from "./worker/attempt.ts";
export { type Worker, type WorkerOptions, worker } from "./worker/index.ts";
export { type BlobData, type BlobHandle, type ClientOptions, type GetBlobOptions, type PutBlobOptions, StepwellError };

const CLOSING = ["run.completed", "run.failed", "run.cancelled"];

/** A call is repeated while the host is away, and takes effect once. Those that are tried only once say so. */
export class Client {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.#connection = new Connection(options);
  }

  /** Gives the run once it is on disk. */
  async start<Output = unknown>(handler: string, input?: unknown, options: StartOptions = {}): Promise<Run<Output>> {
    // JSON has `null` for an invalid date, which would start the run at once. `toISOString` throws.
    const start_at = options.start_at instanceof Date ? options.start_at.toISOString() : options.start_at;
    return this.#call("runs", { ...options, handler, input, start_at, id: options.id ?? crypto.randomUUID() });
  }

  async get<Output = unknown>(id: string): Promise<Run<Output>> {
    return this.#call(pathOf(id));
  }

  /** The runs that pass the filter, newest first. It fetches a page at a time, so stop when you have enough. */
  async *runs<Output = unknown>(filter: RunFilter = {}): AsyncGenerator<Run<Output>> {
    const query = queryOf(filter);
    for (;;) {
      const page = await this.#call<{ items: Run<Output>[]; next: string | null }>(`runs?${query}`);
      yield* page.items;
      if (page.next === null) return;
      query.set("cursor", page.next);
    }
  }

  /** Counts the runs that pass the filter, by status and by error code. */
  async countRuns(filter: RunFilter = {}): Promise<RunCounts> {
    return this.#call(`run-counts?${queryOf(filter)}`);
  }

  /** Gives the run once it has ended or is blocked. To give up sooner, pass `AbortSignal.timeout(...)`. */
  async wait<Output = unknown>(id: string, { signal }: { signal?: AbortSignal } = {}): Promise<Run<Output>> {
    for (;;) {
      const run = await this.#call<Run<Output>>(`${pathOf(id)}?wait=20s`, undefined, signal);
      if (run.ended_at || run.status === "blocked") return run;
      await breathe();
    }
  }

  async send(id: string, type: string, payload?: unknown, options: SendOptions = {}): Promise<Receipt> {
    const idempotency_key = options.idempotency_key ?? crypto.randomUUID();
    const receipt = await this.#call<Receipt>(`${pathOf(id)}/events`, { ...options, type, payload, idempotency_key });
    // Only an earlier try of this call can have used a key that was made up here.
    return { ...receipt, accepted: receipt.accepted || idempotency_key !== options.idempotency_key };
  }

  /**
   * Sends an event, and gives the handler's reply. A refusal is a `StepwellError` with the handler's code and details.
   * To give up sooner, pass `AbortSignal.timeout(...)`.
   */
  async ask<Reply = unknown>(id: string, type: string, payload?: unknown, options: AskOptions = {}): Promise<Reply> {
    const { signal, idempotency_key = crypto.randomUUID(), ...others } = options;
    const ask = { ...others, type, payload, idempotency_key };
    for (;;) {
      const answer = await this.#call<{ reply: Reply } | { id: string }>(`${pathOf(id)}/ask?wait=20s`, ask, signal);
      if ("reply" in answer) return answer.reply;
      await breathe();
    }
  }

  /** Gives the keys that the run's handler has set, also after the run has ended. */
  async state<State = Record<string, unknown>>(id: string): Promise<State> {
    return this.#call(`${pathOf(id)}/state`);
  }

  /** Makes a URL at which a browser can read the run's chunks and status, with no token. */
  async createLink(id: string, { signal, ...link }: LinkOptions = {}): Promise<Link> {
    return this.#call(`${pathOf(id)}/links`, link, signal);
  }

  /** Each event of a link to the run, once and in order, up to its final status. It renews a link that expires. */
  follow(id: string, options: LinkOptions = {}): AsyncGenerator<LinkUpdate> {
    return follow(this.#connection, () => this.createLink(id, options), options.signal);
  }

  /** Each entry past `after` and each chunk in between, once and in order, until the run ends. */
  async *watch(id: string, options: { after?: number; signal?: AbortSignal } = {}): AsyncGenerator<Entry | Chunk> {
    let { after = 0, signal } = options;
    let lastId = String(after);
    let retry = this.#connection.patience(signal);
    for (;;) {
      const events: EventSourceMessage[] = [];
      const parser = createParser({ onEvent: (event) => events.push(event) });
      const path = `${pathOf(id)}/journal?after=${lastId}`;
      try {
        for await (const text of this.#connection.read(path, { accept: "text/event-stream", signal })) {
          retry = this.#connection.patience(signal);
          parser.feed(text);
          for (const event of events.splice(0)) {
            const update = decode<Entry | Chunk>(event.data);
            if ("seq" in update) after = update.seq;
            lastId = event.id ?? lastId;
            yield update;
            if (CLOSING.includes(update.kind)) return;
          }
        }
        const run = await this.#once<Run>(pathOf(id), undefined, signal);
        if (run.ended_at && after >= run.last_seq) return;
        throw new StepwellError("unreachable", "the host closed the stream; check that it is running");
      } catch (error) {
        await retry(error);
      }
    }
  }

  /** Gives false if the run was paused already, or has ended. With `expect.status`, it is tried once. */
  async pause(id: string, options: Schema<"Pause"> = {}): Promise<boolean> {
    return this.#record(`${pathOf(id)}/pause`, options);
  }

  /** It is tried once, since a repeat could undo a later pause. */
  async resume(id: string, options: Schema<"Resume"> = {}): Promise<void> {
    await this.#once(`${pathOf(id)}/resume`, options);
  }

  /** Gives false if the run was cancelled already, or has ended. With `expect.status`, it is tried once. */
  async cancel(id: string, options: Schema<"Cancel"> = {}): Promise<boolean> {
    return this.#record(`${pathOf(id)}/cancel`, options);
  }

  /** Continues a failed run from the operation that failed it, and gives the new run. A second call gives the same one. */
  async retry<Output = unknown>(id: string, options: Schema<"Retry"> = {}): Promise<Run<Output>> {
    return this.#call(`${pathOf(id)}/retry`, options);
  }

  /**
   * Stores the data as a new blob, which is removed after a day unless a run holds it by then. A stream is not held in
   * memory, so its upload is tried once. If the stream fails, this throws its error, and no blob is made.
   */
  putBlob(data: BlobData, options: PutBlobOptions = {}): Promise<BlobHandle> {
    return putBlob(this.#connection, data, options);
  }

  /** Opens a blob, whose bytes are the reply's body. If the host goes away after that, reading the body fails. */
  getBlob(handle: BlobHandle, options: GetBlobOptions = {}): Promise<Response> {
    return getBlob(this.#connection, handle, options);
  }

  async #record(path: string, verb: Schema<"Pause" | "Cancel">): Promise<boolean> {
    // The verb changes the status, so a repeat could get `changed` from its own first try.
    const reply: Schema<"Recorded"> = await (verb.expect?.status ? this.#once(path, verb) : this.#call(path, verb));
    return reply.recorded;
  }

  #call<T>(path: string, body?: object, signal?: AbortSignal): Promise<T> {
    return this.#connection.persist(() => this.#once(path, body, signal), signal);
  }

  async #once<T>(path: string, body?: object, signal?: AbortSignal): Promise<T> {
    let whole = "";
    for await (const text of this.#connection.read(path, { ...(body && { body: encode(body) }), signal }))
      whole += text;
    return decode(whole);
  }
}

function pathOf(id: string): string {
  // `fetch` takes these for a path's own dots, however they are escaped.
  if (/^\.{0,2}$/.test(id)) throw new TypeError(`a URL cannot name the run "${id}"; give runs ids of more than dots`);
  return `runs/${encodeURIComponent(id)}`;
}
