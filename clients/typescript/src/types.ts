/** The shapes of the HTTP API, with its names. Later releases add fields. Times are RFC 3339. */

export type Status = "pending" | "running" | "waiting" | "paused" | "blocked" | "completed" | "failed" | "cancelled";

export interface Failure {
  code: string;
  message: string;
  retryable: boolean;
  details?: unknown;
  stack?: string;
}

export interface Wait {
  operation: number;
  kind: string;
  name: string;
  type?: string | null;
  prompt?: unknown;
  deadline?: string | null;
}

export interface Run<Output = unknown> {
  id: string;
  handler: string;
  version: number;
  status: Status;
  input: unknown;
  /** `null` until the handler has returned. */
  output: Output | null;
  /** Why the run failed, is blocked or was cancelled. */
  error: Failure | null;
  waiting_on: Wait[];
  usage: Record<string, number>;
  budget: Record<string, number>;
  labels: Record<string, string>;
  /** The last status line that it reported. */
  message: string | null;
  parent: string | null;
  /** The `seq` of its last entry. */
  last_seq: number;
  created_at: string;
  ended_at: string | null;
}

export interface Receipt {
  id: string;
  /** False if the host already had an event with the key that you gave. */
  accepted: boolean;
}

/** Its other fields depend on its kind. */
export interface Entry {
  seq: number;
  at: string;
  kind: string;
  [field: string]: unknown;
}

/** What a body passed to `emit`. Chunks are not stored, so a jump in `position` is a hole. */
export interface Chunk {
  kind: "chunk";
  operation: number;
  name: string;
  attempt: number;
  position: number;
  chunk: unknown;
}

export interface StartOptions {
  /** Starting the same id again gives the first run. By default a new one is made up. */
  id?: string;
  version?: number;
  labels?: Record<string, string>;
  budget?: Record<string, number>;
  concurrency_key?: string;
  concurrency_limit?: number;
  on_busy?: "queue" | "reject";
}

export interface SendOptions {
  /** By default a new one is made up, which covers this call's own retries. */
  idempotency_key?: string;
  /** The `operation` of the one wait that the event may answer. */
  wait?: number;
  /** Creates the run if there is none. */
  start?: Omit<StartOptions, "id"> & { handler: string; input?: unknown };
}
