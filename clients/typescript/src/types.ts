/** The shapes of the HTTP API, with its names. Later releases add fields. Times are RFC 3339. */

import type { Failure } from "./failure.ts";
import type { Schema } from "./schemas.ts";

export type Status = Schema<"Status">;

export interface Wait extends Schema<"Wait"> {}

export interface Run<Output = unknown> extends Schema<"Run"> {
  /** `null` until the handler has returned. */
  output: Output | null;
  /** Why the run failed, is blocked or was cancelled. */
  error: Failure | null;
  waiting_on: Wait[];
}

export interface RunCounts extends Schema<"RunCounts"> {}

export interface Receipt extends Schema<"Receipt"> {}

/** The other fields of an entry depend on its kind. */
export interface Entry extends Schema<"Entry"> {}

/** What a body passed to `emit`. */
export interface Chunk extends Schema<"Chunk"> {}

/** An attempt has started that replaces all earlier chunks of its step. */
export interface Reset extends Schema<"Reset"> {}

/** Chunks may be missing at this point of the stream. */
export interface Hole extends Schema<"Hole"> {}

export interface StatusUpdate extends Schema<"StatusUpdate"> {}

/** What `follow` yields. */
export type LinkUpdate = Chunk | Reset | Hole | StatusUpdate;

/** What must still be true of a run. If it is not, the call changes nothing, and fails with `changed`. */
export interface ExpectedRun extends Schema<"ExpectedRun"> {}

export interface Link extends Schema<"Link"> {}

export interface LinkOptions extends Schema<"NewLink"> {
  signal?: AbortSignal | undefined;
}

export interface StartOptions extends Omit<Schema<"NewRun">, "handler" | "input" | "start_at"> {
  /** The run is `pending` until this time. Text must be RFC 3339. */
  start_at?: Date | string;
  /** Starting the same id again returns the first run. By default the client makes up a new id. */
  id?: string;
}

export interface SendOptions extends Omit<Schema<"NewEvent">, "type" | "payload"> {
  /** By default the client makes up a new key, which covers this call's own retries. */
  idempotency_key?: string;
}

export interface AskOptions extends Omit<Schema<"NewAsk">, "type" | "payload"> {
  /** By default the client makes up a new key, which covers this call's own retries. */
  idempotency_key?: string;
  /** Ends the wait, but does not withdraw the ask. Ask again with the same key to wait on. */
  signal?: AbortSignal | undefined;
}
