/**
 * The event loop. It turns only when it is told to: `operations.ts` turns it for handler code, `turns.ts` and
 * `wave.ts` for bodies, and `main.ts` during the build. Each callback runs in the frame that scheduled it, which
 * says whose it is.
 */

import { now, runJobs, setAlarm, wait } from "stepwell:engine";
import { currentFrame, enterFrame, type Frame } from "./frame.ts";
import { goIdle, moveTo, runOwnJobs, type Side, switchTo, takesTurns } from "./sides.ts";
import { firstTimer, insertTimer, removeAllTimers, removeTimer, type Timer } from "./timer-queue.ts";

export interface Task {
  /** A task without one is cancelled. */
  callback: (() => void) | undefined;
  readonly frame: Frame;
}

/** What `wait` returns for the alarm. */
const ALARM = 0;

let ticks: Task[] = [];
let immediates: Task[] = [];
/** Those of the side whose turn it is not. Ticks need no such list, since no turn ends while one is left. */
let otherImmediates: Task[] = [];
let timerCount = 0;
const watchers = new Map<number, Task>();
/** The time that the alarm is set for. */
let alarm: number | undefined;
/** The latest time that has been reached. An alarm that rings moves it even if the clock stands still. */
let time = 0;
/** Counts the calls of `dropPending`, each of which also ends the batch of immediates that is being run. */
let drops = 0;

let onUncaught: (error: unknown) => void = () => {};

/** Names who hears of an exception that nothing can catch, such as one in a timer's callback. */
export function handleUncaught(handler: (error: unknown) => void): void {
  onUncaught = handler;
}

export function reportUncaught(error: unknown): void {
  onUncaught(error);
}

export function beginTurn(side: Side): void {
  if (!moveTo(side)) return;
  const own = otherImmediates;
  otherImmediates = immediates;
  immediates = own;
}

export function nextTick(callback: () => void): void {
  ticks.push({ callback, frame: currentFrame() });
}

export function addImmediate(callback: () => void): Task {
  const task = { callback, frame: currentFrame() };
  if (!(takesTurns && task.frame.owner?.isOver)) immediates.push(task);
  return task;
}

export function addTimer(delay: number, callback: () => void): Timer {
  time = Math.max(time, now());
  const timer = { callback, frame: currentFrame(), due: time + delay, order: timerCount++, index: -1 };
  insertTimer(timer);
  return timer;
}

/** Resolves when the request can go on, or is woken. */
export function watch(request: number): Promise<void> {
  return new Promise((callback) => {
    watchers.set(request, { callback, frame: currentFrame() });
  });
}

export function isWatched(request: number): boolean {
  return watchers.has(request);
}

export function wake(request: number): void {
  watchers.get(request)?.callback?.();
  watchers.delete(request);
}

export function wakeAll(): void {
  if (watchers.size > 0) for (const request of watchers.keys()) wake(request);
}

/** Runs ticks and promise callbacks until none is left. */
export function drain(): void {
  for (let hasJobs = true; hasJobs || ticks.length > 0; ) {
    while (ticks.length > 0) {
      const batch = ticks;
      ticks = [];
      for (const tick of batch) run(tick);
    }
    try {
      if (takesTurns) runOwnJobs();
      else runJobs();
      hasJobs = false;
    } catch (error) {
      onUncaught(error);
      hasJobs = true;
    }
  }
}

function run({ callback, frame }: Task): void {
  switchTo(frame.owner);
  enterFrame(frame);
  try {
    callback?.();
  } catch (error) {
    onUncaught(error);
  }
}

function runImmediates(): void {
  const batch = immediates;
  const before = drops;
  immediates = [];
  for (let index = 0; index < batch.length && drops === before; index++) {
    const immediate = batch[index] as Task;
    if (takesTurns && immediate.frame.owner?.isOver) continue;
    run(immediate);
    drain();
  }
}

/** Runs all that needs neither time nor the network. */
export function runUntilIdle(): void {
  drain();
  while (immediates.length > 0) runImmediates();
}

/** Whether there is a timer, a request or an immediate to wait for. */
export function hasPending(): boolean {
  return firstTimer() !== undefined || watchers.size > 0 || immediates.length > 0;
}

/** Polls once, and runs what is ready. With `mayBlock` it waits for a timer, a request or the host's next turn. */
export function runRound(mayBlock: boolean): void {
  const due = firstTimer()?.due;
  if (due !== undefined) time = Math.max(time, now());
  const isTimerDue = due !== undefined && due <= time;
  const isIdle = immediates.length === 0 && !isTimerDue;
  // A test's clock may stand still. Then only the alarm moves the time, and a busy neighbour must not keep it from ringing.
  const needsAlarm = isIdle || (takesTurns && due !== undefined && !isTimerDue);
  if (needsAlarm && due !== alarm) {
    alarm = due;
    setAlarm(due === undefined ? undefined : due - time);
  }
  if (needsAlarm || watchers.size > 0) {
    goIdle();
    const ready = wait(Array.from(watchers.keys()), isIdle && mayBlock);
    // This comes first, since a callback may end the last body and remove the alarm.
    if (ready.includes(ALARM)) time = Math.max(time, alarm as number);
    for (let index = 0; index < ready.length; index++) {
      wake(ready[index] as number);
      drain();
    }
  }
  // A timer that these set waits for the next round, so that requests get theirs.
  const known = timerCount;
  for (let timer = firstTimer(); timer && timer.due <= time && timer.order < known; timer = firstTimer()) fire(timer);
  if (immediates.length > 0) runImmediates();
}

function fire(timer: Timer): void {
  removeTimer(timer);
  run(timer);
  drain();
}

/** Skips to the next timer and runs it, since the build has no clock to wait on. Returns false if there is none. */
export function skipToTimer(): boolean {
  const timer = firstTimer();
  if (timer === undefined) return false;
  time = timer.due;
  fire(timer);
  return true;
}

/** A run's clock starts at zero, wherever the build's timers have left it. */
export function resetTime(): void {
  time = 0;
}

/** Forgets every timer and immediate, so that none of their callbacks runs. */
export function dropPending(): void {
  drops++;
  removeAllTimers();
  if (immediates.length > 0) immediates = [];
  if (alarm !== undefined) setAlarm(undefined);
  alarm = undefined;
}
