/** Runs a wave's bodies side by side, and leaves nothing of them behind. */

import * as context from "stepwell:task/context@1.0.0";
import * as host from "stepwell:task/operations@1.0.0";
import { ask, fromBody } from "./errors.ts";
import { encode } from "./json.ts";

/** One try at a step's body. */
export interface Attempt {
  /** Counts from 1. */
  number: number;
  /** The same on every attempt of this step, and on no other. Send it as an idempotency key. */
  key: string;
  /** Reads a secret that names this handler as a reader, to sign with. To send one, write `{{secret:NAME}}`. */
  secret(name: string): string;
  /** Adds to the step's and the run's sum of a metric, even if this attempt then fails. */
  reportUsage(metric: string, amount: number): void;
  /** Sends a piece of live output, such as a model's tokens, to whoever watches the run. It is not stored. */
  emit(chunk: unknown): void;
}

export type Body = (attempt: Attempt) => unknown;

export interface Wave {
  /** Each is called when the last body has ended. */
  cleanUps: Set<() => void>;
  /** The first exception that a timer's callback threw. */
  fail(error: unknown): void;
  isOver: boolean;
  /** The version's edition, which only bodies learn. */
  edition(): number;
}

/** The engine's own timers, before `timers.ts` replaces them. */
export const engine = { setTimeout: setTimeout.bind(globalThis), clearTimeout: clearTimeout.bind(globalThis) };

/** Resolves once every promise callback that can run has run. */
export function idle(): Promise<void> {
  return new Promise((resolve) => engine.setTimeout(resolve, 0));
}

/** The wave whose code is running. Without one, it is handler code. */
export let wave: Wave | undefined;

export async function runWave(attempts: host.Attempt[], bodyOf: (operation: bigint) => Body): Promise<void> {
  const open = new Set(attempts);
  const ended = Promise.withResolvers<void>();
  const end = (attempt: host.Attempt, completion: host.Completion): void => {
    if (!open.delete(attempt)) return;
    host.complete(attempt.operation, completion);
    if (open.size === 0) ended.resolve();
  };
  const fail = (attempt: host.Attempt, error: unknown): void => end(attempt, { tag: "err", val: fromBody(error) });
  const current: Wave = {
    cleanUps: new Set(),
    // Nothing says whose timer it was.
    fail: (error) => {
      for (const attempt of open) fail(attempt, error);
    },
    isOver: false,
    edition: () => JSON.parse(attempts[0]?.extra ?? "{}").edition ?? 1,
  };
  wave = current;
  for (const attempt of attempts) {
    call(bodyOf(attempt.operation), attempt).then(
      (text) => end(attempt, { tag: "ok", val: text }),
      (error) => fail(attempt, error),
    );
  }
  await ended.promise;
  current.isOver = true;
  for (const cleanUp of current.cleanUps) cleanUp();
  // What the bodies left running must settle as theirs, or it could begin a sleep that replay would not.
  await idle();
  wave = undefined;
}

async function call(body: Body, { operation, number, idempotencyKey: key }: host.Attempt): Promise<string> {
  const whose = `{"operation":${operation}}`;
  const reportUsage = (metric: string, amount: number): void => ask(() => context.reportUsage(metric, amount, whose));
  const emit = (chunk: unknown): void => ask(() => context.emit(encode("the chunk", chunk), whose));
  return encode("the step's result", await body({ number, key, secret, reportUsage, emit }));
}

function secret(name: string): string {
  return ask(() => context.secret(name));
}
