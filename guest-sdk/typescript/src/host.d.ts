// The functions of wit/task.wit, as componentize-js presents them. One that fails throws an error
// whose `payload` is the failure.

declare module "stepwell:task/operations@1.0.0" {
  export interface Failure {
    code: string;
    message: string;
    retryable: boolean;
    extra?: string | undefined;
  }
  export interface Event {
    id: string;
    eventType: string;
    payload: string;
    acceptedAt: bigint;
  }
  export interface Attempt {
    operation: bigint;
    number: number;
    idempotencyKey: string;
  }
  export type Outcome =
    { tag: "value"; val: string } | { tag: "events"; val: Event[] } | { tag: "failed"; val: Failure };
  export type Completion = { tag: "ok"; val: string } | { tag: "err"; val: Failure };

  export function step(name: string, options?: string): bigint;
  export function waitForEvent(name: string, eventType: string, timeout?: number, options?: string): bigint;
  export function takeEvents(name: string, eventType: string, limit?: number, options?: string): bigint;
  export function sleep(name: string, duration: number, options?: string): bigint;
  export function sleepUntil(name: string, time: number, options?: string): bigint;
  export function publish(topic: string, payload: string, options?: string): bigint;
  export function startChild(name: string, handler: string, input: string, options?: string): bigint;
  export function awaitChild(name: string, runId: string, options?: string): bigint;
  export function cancelChild(name: string, runId: string, options?: string): bigint;
  export function sendEvent(name: string, runId: string, eventType: string, payload: string, options?: string): bigint;
  export function createHook(name: string, eventType: string, options?: string): bigint;
  export function continueAsNew(input: string, options?: string): Failure;
  export function next(): { tag: "finished"; val: [bigint, Outcome] } | { tag: "execute"; val: Attempt[] };
  export function complete(step: bigint, outcome: Completion): void;
  export function abandon(loser: bigint): void;
  export function patched(name: string): boolean;
}

declare module "stepwell:task/context@1.0.0" {
  import type { Failure } from "stepwell:task/operations@1.0.0";

  export function info(): string;
  export function config(key: string): string | undefined;
  export function secret(name: string): string;
  export function httpFailure(authority: string): Failure | undefined;
  export function reportStatus(message: string, options?: string): void;
  export function reportProgress(stage: string, current?: number, total?: number, options?: string): void;
  export function reportUsage(metric: string, amount: number, options?: string): void;
  export function emit(chunk: string, options?: string): void;
}
