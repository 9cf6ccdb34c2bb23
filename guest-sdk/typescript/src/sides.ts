/**
 * Keeps handler code and bodies apart. They share the engine's one queue of jobs, so when they take turns, a job of the
 * other side is held until its turn. The host is told whose code runs, since that decides what the code may do.
 */

import { holdJob, releaseJobs, runJobsOf } from "stepwell:engine";
import { enter, idle } from "stepwell:task/turns@1.0.0";
import { currentFrame, type Frame, type Lifetime, type Owner, runInFrame } from "./frame.ts";

export type Side = "handler" | "bodies";

/** What the host calls code that belongs to no attempt any more. */
const NO_STEP = 0n;

/** Becomes true with the bodies' first turn, and so never in edition 1. */
export let takesTurns = false;
export let isBodiesTurn = false;
/** The owner whose jobs can run without a word to the host. In the bodies' turn, `null` means that there is none yet. */
let running: Owner | undefined | null;
let entered = NO_STEP;
let isHoldingJobs = false;
let wave: Lifetime | undefined;

/** What the running code's timers and requests belong to. Handler code has none. */
export function currentLifetime(): Lifetime | undefined {
  return isBodiesTurn ? currentFrame().owner : wave;
}

export function setWave(current: Lifetime | undefined): void {
  wave = current;
}

/** Follows the host to the side whose turn it has announced. Returns whether that is the other side. */
export function moveTo(side: Side): boolean {
  const wasBodiesTurn = isBodiesTurn;
  isBodiesTurn = side === "bodies";
  takesTurns ||= isBodiesTurn;
  running = isBodiesTurn ? null : undefined;
  entered = NO_STEP;
  if (isBodiesTurn === wasBodiesTurn) return false;
  if (isHoldingJobs) releaseJobs();
  isHoldingJobs = false;
  return true;
}

/** Whether code of the other side is ready, and waits for its turn. */
export function hasHeldJobs(): boolean {
  return isHoldingJobs;
}

/** In the bodies' turn, tells the host that the code of `owner` runs from now on. */
export function switchTo(owner: Owner | undefined): void {
  if (!isBodiesTurn || !owner) return;
  running = owner;
  const step = owner.isOver ? NO_STEP : owner.operation;
  if (step === entered) return;
  entered = step;
  enter(step);
}

/** In the bodies' turn, says that no body runs during the next poll, which the host may end when it has news. */
export function goIdle(): void {
  if (!isBodiesTurn) return;
  running = null;
  entered = NO_STEP;
  idle();
}

/** When the sides take turns, runs this side's promise callbacks until none is left, or one throws. */
export function runOwnJobs(): void {
  for (let next = runJobsOf(running); next !== null; next = runJobsOf(running)) {
    if (isBodiesTurn && next) {
      switchTo(next as Owner);
    } else {
      holdJob();
      isHoldingJobs = true;
    }
  }
}

/** Runs code in a frame that was saved earlier. When the sides take turns, the code stays the caller's. */
export function runInSavedFrame<T>(frame: Frame, code: () => T): T {
  return runInFrame(takesTurns ? { owner: currentFrame().owner, stores: frame.stores } : frame, code);
}
