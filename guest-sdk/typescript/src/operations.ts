/** The pending operations, and the loop that hands them their results. */

import { write } from "stepwell:engine";
import * as host from "stepwell:task/operations@1.0.0";
import { nextTurn, type Turn } from "stepwell:task/turns@1.0.0";
import type { Work } from "./attempt.ts";
import { ask, fromHost } from "./errors.ts";
import { Failure } from "./failure.ts";
import { enterFrame, ROOT } from "./frame.ts";
import { beginTurn, handleUncaught, runUntilIdle } from "./loop.ts";
import { currentLifetime, hasHeldJobs, takesTurns } from "./sides.ts";
import { takeTurn } from "./turns.ts";
import { Wave } from "./wave.ts";

export interface Pending {
  finish(outcome: host.Outcome): void;
  work?: Work | undefined;
}

const pending = new Map<bigint, Pending>();

export function inHandlerCode<T>(call: () => T): T {
  const body = currentLifetime();
  // In edition 1 the host takes all that follows a wave's last body for handler code.
  if (body?.isOver) throw new Failure("in-body", "an operation cannot be begun by what a step's body left running");
  if (!body) return ask(call);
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
  if (currentLifetime() || !pending.delete(number)) return false;
  host.abandon(number);
  return true;
}

/** Throws the failure of an operation that has one. */
export function resultOf<T extends string | host.Event[]>(outcome: host.Outcome): T {
  if (outcome.tag === "failed") throw fromHost(outcome.val);
  return outcome.val as T;
}

let exit: { error: unknown } | { output: unknown } | undefined;

/** Set when the first operation fails because the run was cancelled. */
export let cancellation: Failure | undefined;
let stuckFailure: Failure | undefined;

/** A body or another run may use the code `cancelled` too, so the message has to tell. */
function noteFailure(failure: host.Failure): void {
  if (failure.code === "cancelled" && failure.message.startsWith("the run was cancelled")) {
    cancellation ??= fromHost(failure);
  }
}

/** Names the failure that ends the handler if it waits while no operation is pending. Otherwise that is a bug. */
export function endWhenStuck(failure: Failure | undefined): void {
  stuckFailure = failure;
}

/** Ends the run's code with an exception that nothing can catch, such as one in a timer's callback. */
export function crash(error: unknown): void {
  exit ??= { error };
}

/** Stops the code of a racer that has lost. */
export class LostRace extends Failure {}

function crashUnlessLost(error: unknown): void {
  if (!(error instanceof LostRace)) crash(error);
}

/** Runs handler code until it is idle, then runs bodies until the host has one result for it. */
export function drive(code: () => Promise<unknown>): unknown {
  handleUncaught(crashUnlessLost);
  code().then((output) => {
    exit ??= { output };
  }, crash);
  for (runUntilIdle(); !exit; runUntilIdle()) {
    let turn = next();
    for (; turn.tag !== "finished"; turn = next()) {
      if (turn.tag === "bodies") takeTurn(turn.val, workOf, pending.size);
      else new Wave(turn.val).run(workOf);
    }
    if (takesTurns) beginTurn("handler");
    handleUncaught(crashUnlessLost);
    enterFrame(ROOT);
    // Destructuring would make an iterator, which shows in the cost of a step.
    const number = turn.val[0];
    const operation = pending.get(number);
    pending.delete(number);
    const outcome = turn.val[1];
    if (outcome.tag === "failed") noteFailure(outcome.val);
    operation?.finish(outcome);
  }
  if ("error" in exit) throw exit.error;
  return exit.output;
}

function workOf(operation: bigint): Work | undefined {
  return pending.get(operation)?.work;
}

function next(): Turn {
  try {
    return ask(nextTurn);
  } catch (refusal) {
    if (stuckFailure) throw stuckFailure;
    const hint = ". Handler code may be waiting for a promise that it shares with a body; return the value from a step";
    throw new Failure("bug", (refusal as Error).message + (hasHeldJobs() ? hint : ""));
  }
}
