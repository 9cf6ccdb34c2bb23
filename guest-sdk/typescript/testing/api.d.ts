/** Runs a project's handler on the real engine, in virtual time and with no network. */

/** Milliseconds, or text such as `"90s"`, `"1h 30m"` and `"7d"`. */
export type Duration = number | string;

export interface HostOptions {
  /** A project's folder or a component. By default, the project around the test's file or the current folder. */
  project?: string | URL;
  /** For a component: the `handler.toml` to take its name and settings from. */
  manifest?: string | URL;
  /** Other projects or components, for children and other runs. */
  handlers?: (string | URL)[];
  /** One of the manifest's environments. */
  env?: string;
  /** Settings that override the manifest's. */
  config?: Record<string, string>;
  /** A throttle that is not listed has no limit. */
  throttles?: Record<string, { rate?: string; concurrency?: number }>;
  /** Once the test has passed, repeats it for each entry that it wrote, with a crash after that entry. */
  crashes?: boolean;
}

/** Builds the handler if it has changed, and calls `test` with a fresh host. */
export function withHost(test: (host: Host) => unknown, options?: HostOptions): Promise<void>;

/** The calls of a host and its runs take effect in the order in which they are made, and return once the host is idle. */
export interface Host {
  /** The requests that steps have made, oldest first. */
  readonly requests: readonly MadeRequest[];

  /** Calls `stub` in place of the body of each step with that name. A `Failure` that it throws fails the attempt. */
  stubStep(name: string, stub: (attempt: Attempt) => unknown, options?: StubOptions): void;
  /** Calls `stub` in place of a worker. A `Failure` that it throws fails the attempt. */
  stubTask<Input = unknown>(name: string, stub: (input: Input, task: Task) => unknown, options?: StubOptions): void;
  /**
   * Answers the requests to a URL, which may follow a method and may end in `*`, as in `"POST https://shop.test/*"`. The
   * latest stub that matches is used. `Response.error()` breaks the connection.
   */
  stubHttp(pattern: string, stub: (request: MadeRequest) => Response | Promise<Response>, options?: StubOptions): void;

  /** Starts a run. Runs with no `id` are named `test`, `test-2` and so on. */
  start<Output = unknown>(input?: unknown, options?: StartOptions): Promise<Run<Output>>;
  /** Refers to a run that a handler has started, or will start. */
  run<Output = unknown>(id: string): Run<Output>;
  /** Sends a request to a webhook handler. */
  webhook(request?: WebhookOptions): Promise<Response>;
  /** Lets that much time pass. */
  skip(duration: Duration): Promise<void>;
  putBlob(data: string | Uint8Array, options?: { type?: string }): Promise<BlobHandle>;
  getBlob(handle: BlobHandle): Promise<Response>;
  /** Replays a file from `stepwell export` on the project's code, and throws unless the code fits its journal. */
  replay<Output = unknown>(file: string | URL): Promise<Replayed<Output>>;
}

export interface Run<Output = unknown> {
  readonly id: string;

  /** With `wait`, the event answers only the wait with that `operation`. */
  send(type: string, payload?: unknown, options?: { idempotencyKey?: string; wait?: number }): Promise<void>;
  /** Lets time pass until the reply comes, or at most for `timeout`. A refusal is a `Failure`. */
  ask<Reply = unknown>(
    type: string,
    payload?: unknown,
    options?: { idempotencyKey?: string; timeout?: Duration },
  ): Promise<Reply>;
  cancel(options?: { reason?: string; force?: boolean }): Promise<void>;
  resume(options?: { budget?: Record<string, number> }): Promise<void>;

  /** Lets time pass until the run ends. It throws a `Failure` if the run fails, is cancelled or is blocked. */
  output(): Promise<Output>;
  status(): Promise<Status>;
  waits(): Promise<Wait[]>;
  state<State = Record<string, unknown>>(): Promise<State>;
  usage(): Promise<Record<string, number>>;
  /** What the run has published. */
  messages(): Promise<{ topic: string; payload: unknown }[]>;
  /** What the latest attempt of each step has emitted. */
  chunks<Chunk = unknown>(): Promise<Chunk[]>;
}

export type Status = "pending" | "running" | "waiting" | "paused" | "blocked" | "completed" | "failed" | "cancelled";

export interface Wait {
  operation: number;
  /** `event`, `sleep`, `retry`, `child`, `call`, `throttle`, `ask` or `reply`. Later releases add kinds. */
  kind: string;
  name: string;
  type: string | null;
  prompt: unknown;
  /** The id of the child that it awaits. */
  child: string | null;
  deadline: string | null;
}

export interface StartOptions {
  id?: string;
  /** One of `handlers`, by its name. */
  handler?: string;
  labels?: Record<string, string>;
  budget?: Record<string, number>;
}

export interface WebhookOptions {
  /** By default `POST`. */
  method?: string;
  query?: Record<string, string>;
  headers?: RequestInit["headers"];
  body?: RequestInit["body"];
  /** One of `handlers`, by its name. */
  handler?: string;
}

export interface StubOptions {
  /** How much virtual time passes before the stub's answer arrives. */
  after?: Duration;
}

export interface Attempt {
  /** The id of the run. */
  run: string;
  /** It counts from 1. */
  number: number;
  /** The idempotency key. */
  key: string;
}

/** These fields are also those of the `task` that a worker's function gets. */
export interface Task {
  /** The id of the run. */
  run: string;
  /** It counts from 1. */
  attempt: number;
  /** The idempotency key. */
  key: string;
}

export interface MadeRequest {
  /** The id of the run. */
  run: string;
  method: string;
  url: string;
  /** The names are in lower case. Each secret has the value `test-NAME`. */
  headers: Record<string, string>;
  bytes: Uint8Array;
  /** The body as text. */
  body: string;
  /** The body's value, or `undefined` if it is not JSON. */
  // biome-ignore lint/suspicious/noExplicitAny: A test reads it as freely as the result of `JSON.parse`.
  json: any;
}

export interface BlobHandle {
  $blob: string;
  bytes: number;
  type: string;
}

export interface Replayed<Output> {
  /** `null` unless the code has returned. */
  output: Output | null;
  /** The failure with which the code has ended, if it has. */
  error: { code: string; message: string } | null;
}

export interface FailureOptions {
  /** Whether another attempt may succeed. By default only if `retryAfter` is given. */
  retryable?: boolean;
  retryAfter?: Duration;
  details?: unknown;
}

export class Failure extends Error {
  readonly code: string;
  readonly retryable: boolean;
  readonly retryAfter: Duration | undefined;
  readonly details: unknown;
  constructor(code: string, message: string, options?: FailureOptions);
}
