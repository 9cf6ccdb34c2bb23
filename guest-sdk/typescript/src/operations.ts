/** The pending operations, and the loop that hands them their results. */

import * as host from "stepwell:task/operations@1.0.0";
import { ask, fromHost } from "./errors.ts";
import { Failure } from "./failure.ts";
import { type Body, idle, runWave, wave } from "./wave.ts";

interface Pending {
  finish(outcome: host.Outcome): void;
  body?: Body | undefined;
}

const pending = new Map<bigint, Pending>();

export function inHandlerCode<T>(call: () => T): T {
  // The host takes all that follows a wave's last body for handler code.
  if (wave?.isOver) throw new Failure("in-body", "an operation cannot be begun by what a step's body left running");
  return ask(call);
}

export function begin(start: () => bigint, operation: Pending): bigint {
  const number = inHandlerCode(start);
  pending.set(number, operation);
  return number;
}

export function abandon(number: bigint): void {
  if (!wave && pending.delete(number)) host.abandon(number);
}

/** Throws the failure of an operation that has one. */
export function resultOf<T extends string | host.Event[]>(outcome: host.Outcome): T {
  if (outcome.tag === "failed") throw fromHost(outcome.val);
  return outcome.val as T;
}

let exit: { error: unknown } | { output: unknown } | undefined;

/** Ends the run's code with an exception that nothing can catch, such as one in a timer's callback. */
export function crash(error: unknown): void {
  exit ??= { error };
}

/** Runs handler code until it is idle, then asks the host for one result or one wave. */
export async function drive(code: () => Promise<unknown>): Promise<unknown> {
  code().then((output) => {
    exit ??= { output };
  }, crash);
  for (await idle(); !exit; await idle()) {
    let progress = next();
    for (; progress.tag === "execute"; progress = next()) {
      await runWave(progress.val, (operation) => pending.get(operation)?.body as Body);
    }
    const [number, outcome] = progress.val;
    const operation = pending.get(number);
    pending.delete(number);
    operation?.finish(outcome);
  }
  if ("error" in exit) throw exit.error;
  return exit.output;
}

function next(): ReturnType<typeof host.next> {
  try {
    return ask(host.next);
  } catch (refusal) {
    throw new Failure("bug", (refusal as Error).message);
  }
}
