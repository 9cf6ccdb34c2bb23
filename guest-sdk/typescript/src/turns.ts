/** From edition 2 on: runs the bodies for one turn. Each attempt starts and ends by itself. */

import { write } from "stepwell:engine";
import type * as host from "stepwell:task/operations@1.0.0";
import type { BodiesTurn, Stopped } from "stepwell:task/turns@1.0.0";
import { editionOf, type Group, hasStoppedTimers, Runner, type Work } from "./attempt.ts";
import { describeWithPlace } from "./errors.ts";
import { currentFrame } from "./frame.ts";
import { endLeftovers } from "./holdings.ts";
import { beginTurn, drain, dropPending, handleUncaught, hasPending, runRound } from "./loop.ts";
import { forgetRefusals } from "./refusals.ts";
import { hasHeldJobs } from "./sides.ts";

/** A turn in which an attempt has ended needs no poll. But a long body must go on beside a loop of instant steps. */
const MOST_TURNS_WITHOUT_POLL = 8;

const STUCK = "the body awaits a promise that no timer or request can settle";
const BEHIND_HANDLER =
  ". It has woken handler code, which runs only after an operation's result; do that work in the body";
const BEHIND_STOPPED_TIMER =
  ". An attempt that failed or was stopped has lost its timers, and this body may be waiting for a batch or a lock that " +
  "needed one; reset such shared state when `attempt.signal` fires";

const open = new Map<bigint, Runner>();
let group: Group | undefined;
let hasOneEnded = false;
let turnsWithoutPoll = 0;

function noteEnd(runner: Runner, completion: host.Completion): void {
  if (completion.tag === "err") runner.stop(completion.val);
  else runner.linger();
  close(runner.operation);
}

function close(operation: bigint): void {
  if (!open.delete(operation)) return;
  hasOneEnded = true;
  if (open.size > 0) return;
  (group as Group).isOver = true;
  endLeftovers();
  dropPending();
}

/** `pendingCount` includes the steps whose attempts are open. */
export function takeTurn(
  { stop, start }: BodiesTurn,
  workOf: (operation: bigint) => Work | undefined,
  pendingCount: number,
): void {
  beginTurn("bodies");
  handleUncaught(failOwner);
  hasOneEnded = false;
  for (let index = 0; index < stop.length; index++) {
    const { operation, reason } = stop[index] as Stopped;
    // An attempt that has returned too late is a failure, so what it has left running stops too.
    (open.get(operation) ?? workOf(operation)?.latest)?.stop(reason);
    close(operation);
  }
  if (start.length > 0) startAll(start, workOf);
  drain();
  if (open.size === 0) return;

  if (hasOneEnded) {
    if (++turnsWithoutPoll < MOST_TURNS_WITHOUT_POLL) return;
    if (hasPending()) runRound(false);
  } else if (hasPending() || pendingCount > open.size || [...open.values()].some((runner) => runner.hasSignal)) {
    runRound(true);
  } else {
    const error = new Error(
      STUCK + (hasHeldJobs() ? BEHIND_HANDLER : "") + (hasStoppedTimers ? BEHIND_STOPPED_TIMER : ""),
    );
    for (const runner of [...open.values()]) runner.fail(error);
    drain();
  }
  turnsWithoutPoll = 0;
}

/** All are open before any runs, since the first may fail at once, which must not end the group. */
function startAll(attempts: host.Attempt[], workOf: (operation: bigint) => Work | undefined): void {
  group ??= { isOver: false, edition: editionOf(attempts[0]), noteEnd };
  // These bodies may wake code that an earlier one left waiting, such as a worker loop, and it must be able to serve them.
  group.isOver = false;
  forgetRefusals();
  for (let index = 0; index < attempts.length; index++) {
    const { operation } = attempts[index] as host.Attempt;
    open.set(operation, new Runner(group, operation));
  }
  for (let index = 0; index < attempts.length; index++) {
    const attempt = attempts[index] as host.Attempt;
    const work = workOf(attempt.operation) as Work;
    // The host may have refused the result of an attempt that looked successful here.
    work.latest?.stop({ code: "interrupted", message: "the step's next attempt has started", retryable: true });
    work.latest = open.get(attempt.operation) as Runner;
    work.latest.start(work, attempt);
  }
}

/** An attempt that has ended cannot fail any more, and its neighbours are not to blame. */
function failOwner(error: unknown): void {
  if (currentFrame().owner?.fail(error)) return;
  write(2, `warning: a step's body threw after its attempt had ended: ${describeWithPlace(error).trimEnd()}\n`);
}
