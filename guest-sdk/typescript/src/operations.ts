/** The pending operations, and the loop that hands them their results. */

import { write } from "stepwell:engine";
import * as host from "stepwell:task/operations@1.0.0";
import { ask, fromHost } from "./errors.ts";
import { Failure } from "./failure.ts";
import { enterFrame, ROOT } from "./frame.ts";
import { handleUncaught, runUntilIdle } from "./loop.ts";
import { Wave, type Work, wave } from "./wave.ts";

export interface Pending {
  finish(outcome: host.Outcome): void;
  work?: Work | undefined;
}

const pending = new Map<bigint, Pending>();

export function inHandlerCode<T>(call: () => T): T {
  // The host takes all that follows a wave's last body for handler code.
  if (wave?.isOver) throw new Failure("in-body", "an operation cannot be begun by what a step's body left running");
  if (!wave) return ask(call);
  try {
    return ask(call);
  } catch (refusal) {
    // An agent library catches what a tool throws, and goes on without the step or the approval.
    if (refusal instanceof Failure && refusal.code === "in-body") write(2, `warning: ${refusal.message}\n`);
    throw refusal;
  }
}

export function begin(start: () => bigint, operation: Pending): bigint {
  const number = inHandlerCode(start);
  pending.set(number, operation);
  return number;
}

/** Returns false if the operation is not pending, or if this is a body. */
export function abandon(number: bigint): boolean {
  if (wave || !pending.delete(number)) return false;
  host.abandon(number);
  return true;
}

/** Throws the failure of an operation that has one. */
export function resultOf<T extends string | host.Event[]>(outcome: host.Outcome): T {
  if (outcome.tag === "failed") throw fromHost(outcome.val);
  return outcome.val as T;
}

let exit: { error: unknown } | { output: unknown } | undefined;

/** Ends the run's code with an exception that nothing can catch, such as one in a timer's callback. */
function crash(error: unknown): void {
  exit ??= { error };
}

/** Runs handler code until it is idle, then asks the host for one result or one wave. */
export function drive(code: () => Promise<unknown>): unknown {
  handleUncaught(crash);
  code().then((output) => {
    exit ??= { output };
  }, crash);
  for (runUntilIdle(); !exit; runUntilIdle()) {
    let progress = next();
    for (; progress.tag === "execute"; progress = next()) new Wave(progress.val).run(workOf);
    handleUncaught(crash);
    enterFrame(ROOT);
    // Destructuring would make an iterator, which shows in the cost of a step.
    const number = progress.val[0];
    const operation = pending.get(number);
    pending.delete(number);
    operation?.finish(progress.val[1]);
  }
  if ("error" in exit) throw exit.error;
  return exit.output;
}

function workOf(operation: bigint): Work {
  return pending.get(operation)?.work as Work;
}

function next(): ReturnType<typeof host.next> {
  try {
    return ask(host.next);
  } catch (refusal) {
    throw new Failure("bug", (refusal as Error).message);
  }
}
