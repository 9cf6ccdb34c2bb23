// Holds release 1's types, and fails to compile if a program that was written against them would. Nothing here is run.

import type * as context from "stepwell:task/context@1.0.0";
import type * as operations from "stepwell:task/operations@1.0.0";
import type * as client from "@stepwell/client";
import type {} from "@stepwell/sdk";

type Holds<Claim extends true> = Claim;
type Assignable<From, To> = [From] extends [To] ? true : false;
type Mutual<A, B> = [A, B] extends [B, A] ? true : false;

/** A program can read and build the type as before, and every field is still there, even an optional one. */
type Compatible<Old, New> = Mutual<Old, New> | Assignable<keyof Old, keyof New>;

type Status = "pending" | "running" | "waiting" | "paused" | "blocked" | "completed" | "failed" | "cancelled";

interface Failure {
  code: string;
  message: string;
  retryable: boolean;
  details?: unknown;
  stack?: string;
}

interface Wait {
  operation: number;
  kind: string;
  name: string;
  type?: string | null;
  prompt?: unknown;
  deadline?: string | null;
}

interface Run<Output = unknown> {
  id: string;
  handler: string;
  version: number;
  status: Status;
  input: unknown;
  output: Output | null;
  error: Failure | null;
  waiting_on: Wait[];
  usage: Record<string, number>;
  budget: Record<string, number>;
  labels: Record<string, string>;
  message: string | null;
  parent: string | null;
  last_seq: number;
  created_at: string;
  ended_at: string | null;
}

interface Receipt {
  id: string;
  accepted: boolean;
}

interface Entry {
  seq: number;
  at: string;
  kind: string;
  [field: string]: unknown;
}

interface Chunk {
  kind: "chunk";
  operation: number;
  name: string;
  attempt: number;
  position: number;
  chunk: unknown;
}

interface StartOptions {
  id?: string;
  version?: number;
  labels?: Record<string, string>;
  budget?: Record<string, number>;
  concurrency_key?: string;
  concurrency_limit?: number;
  on_busy?: "queue" | "reject";
}

interface SendOptions {
  idempotency_key?: string;
  wait?: number;
  start?: Omit<StartOptions, "id"> & { handler: string; input?: unknown };
}

type Options<Verb extends "pause" | "resume" | "cancel"> = NonNullable<Parameters<client.Client[Verb]>[1]>;

export type Client = [
  Holds<Mutual<Status, client.Status>>,
  Holds<Compatible<Failure, client.Failure>>,
  Holds<Compatible<Wait, client.Wait>>,
  Holds<Compatible<Run, client.Run>>,
  Holds<Compatible<Run<string>, client.Run<string>>>,
  Holds<Compatible<Receipt, client.Receipt>>,
  Holds<Compatible<Entry, client.Entry>>,
  Holds<Compatible<Chunk, client.Chunk>>,
  Holds<Compatible<StartOptions, client.StartOptions>>,
  Holds<Compatible<SendOptions, client.SendOptions>>,
  Holds<Compatible<NonNullable<SendOptions["start"]>, NonNullable<client.SendOptions["start"]>>>,
  Holds<Compatible<{ reason?: string }, Options<"pause">>>,
  Holds<Compatible<{ reason?: string; budget?: Record<string, number> }, Options<"resume">>>,
  Holds<Compatible<{ reason?: string; force?: boolean; grace_ms?: number }, Options<"cancel">>>,
];

// The SDK's own types are written by hand, but its package also declares the host's modules, which are generated.

interface HostFailure {
  code: string;
  message: string;
  retryable: boolean;
  extra?: string | undefined;
}
interface HostEvent {
  id: string;
  eventType: string;
  payload: string;
  acceptedAt: bigint;
}
interface Attempt {
  operation: bigint;
  number: number;
  idempotencyKey: string;
}
type Outcome =
  { tag: "value"; val: string } | { tag: "events"; val: HostEvent[] } | { tag: "failed"; val: HostFailure };
type Completion = { tag: "ok"; val: string } | { tag: "err"; val: HostFailure };

interface Operations {
  step: (name: string, options?: string) => bigint;
  waitForEvent: (name: string, eventType: string, timeout?: number, options?: string) => bigint;
  takeEvents: (name: string, eventType: string, limit?: number, options?: string) => bigint;
  sleep: (name: string, duration: number, options?: string) => bigint;
  sleepUntil: (name: string, time: number, options?: string) => bigint;
  publish: (topic: string, payload: string, options?: string) => bigint;
  startChild: (name: string, handler: string, input: string, options?: string) => bigint;
  awaitChild: (name: string, runId: string, options?: string) => bigint;
  cancelChild: (name: string, runId: string, options?: string) => bigint;
  sendEvent: (name: string, runId: string, eventType: string, payload: string, options?: string) => bigint;
  createHook: (name: string, eventType: string, options?: string) => bigint;
  continueAsNew: (input: string, options?: string) => HostFailure;
  next: () => { tag: "finished"; val: [bigint, Outcome] } | { tag: "execute"; val: Attempt[] };
  complete: (step: bigint, outcome: Completion) => void;
  abandon: (loser: bigint) => void;
  patched: (name: string) => boolean;
}

interface Context {
  info: () => string;
  config: (key: string) => string | undefined;
  secret: (name: string) => string;
  httpFailure: (authority: string) => HostFailure | undefined;
  reportStatus: (message: string, options?: string) => void;
  reportProgress: (stage: string, current?: number, total?: number, options?: string) => void;
  reportUsage: (metric: string, amount: number, options?: string) => void;
  emit: (chunk: string, options?: string) => void;
}

/** Comparing the functions themselves would miss an optional parameter that became required. */
type Arguments<Module> = {
  [Name in keyof Module]: Module[Name] extends (...values: infer All) => unknown ? All : never;
};

export type Sdk = [
  Holds<Compatible<HostFailure, operations.Failure>>,
  Holds<Compatible<HostEvent, operations.Event>>,
  Holds<Compatible<Attempt, operations.Attempt>>,
  Holds<Compatible<Outcome, operations.Outcome>>,
  Holds<Compatible<Completion, operations.Completion>>,
  Holds<Assignable<typeof operations, Operations>>,
  Holds<Assignable<typeof context, Context>>,
  Holds<Assignable<Arguments<Operations>, Pick<Arguments<typeof operations>, keyof Operations>>>,
  Holds<Assignable<Arguments<Context>, Pick<Arguments<typeof context>, keyof Context>>>,
];
