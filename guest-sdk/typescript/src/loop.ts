/**
 * The event loop. It turns only when it is told to: `operations.ts` turns it for handler code, `wave.ts` for bodies, and
 * `main.ts` during the build. Each callback runs in the frame that scheduled it, which says whose it is.
 */

import { now, runJobs, setAlarm, wait } from "stepwell:engine";
import { currentFrame, enterFrame, type Frame } from "./frame.ts";

export interface Task {
  /** A task without one is cancelled. */
  callback: (() => void) | undefined;
  readonly frame: Frame;
}

export interface Timer extends Task {
  readonly due: number;
}

/** What `wait` returns for the alarm. */
const ALARM = 0;

let ticks: Task[] = [];
let immediates: Task[] = [];
/** Sorted so that the last is due first. */
const timers: Timer[] = [];
const watchers = new Map<number, Task>();
/** The time that the alarm is set for. */
let alarm: number | undefined;
/** The latest time that has been reached. An alarm that rings moves it even if the clock stands still. */
let time = 0;
/** Counts the calls of `dropPending`, each of which also ends the batch that is being run. */
let drops = 0;

let building = true;
let refusal: string | undefined;
let onUncaught: (error: unknown) => void = () => {};

/** Whether this is top-level code, which runs during the build. */
export function isBuilding(): boolean {
  return building;
}

/** Fails the build, even if top-level code catches what this throws. */
export function refuseBuild(message: string): never {
  const error = new Error(message);
  refusal ??= error.stack;
  throw error;
}

/** Returns the stack of the first refusal, if there was one. */
export function endBuild(): string | undefined {
  building = false;
  time = 0;
  return refusal;
}

/** Names who hears of an exception that nothing can catch, such as one in a timer's callback. */
export function handleUncaught(handler: (error: unknown) => void): void {
  onUncaught = handler;
}

export function reportUncaught(error: unknown): void {
  onUncaught(error);
}

export function nextTick(callback: () => void): void {
  ticks.push({ callback, frame: currentFrame() });
}

export function addImmediate(callback: () => void): Task {
  const task = { callback, frame: currentFrame() };
  immediates.push(task);
  return task;
}

export function addTimer(delay: number, callback: () => void): Timer {
  time = Math.max(time, now());
  const timer = { callback, frame: currentFrame(), due: time + delay };
  timers.splice(firstDueBy(timer.due), 0, timer);
  return timer;
}

export function removeTimer(timer: Timer): void {
  const index = timers.indexOf(timer, firstDueBy(timer.due));
  if (index >= 0) timers.splice(index, 1);
  timer.callback = undefined;
}

/** Returns the index from which all timers are due by `limit`. */
function firstDueBy(limit: number): number {
  let low = 0;
  for (let high = timers.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if ((timers[middle] as Timer).due > limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Calls back once, when the request can go on. */
export function watch(request: number, callback: () => void): void {
  watchers.set(request, { callback, frame: currentFrame() });
}

export function unwatch(request: number): void {
  watchers.delete(request);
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
      runJobs();
      hasJobs = false;
    } catch (error) {
      onUncaught(error);
      hasJobs = true;
    }
  }
}

function run({ callback, frame }: Task): void {
  enterFrame(frame);
  try {
    callback?.();
  } catch (error) {
    onUncaught(error);
  }
}

function runAll(tasks: Task[]): void {
  const before = drops;
  for (let index = 0; index < tasks.length && drops === before; index++) {
    run(tasks[index] as Task);
    drain();
  }
}

function runImmediates(): void {
  const batch = immediates;
  immediates = [];
  runAll(batch);
}

/** Runs all that needs neither time nor the network. */
export function runUntilIdle(): void {
  drain();
  while (immediates.length > 0) runImmediates();
}

/** Waits for a timer or a request, and runs what is ready. Returns false if there is nothing to wait for. */
export function turn(): boolean {
  const due = timers.at(-1)?.due;
  if (due === undefined && watchers.size === 0 && immediates.length === 0) return false;
  if (due !== undefined) time = Math.max(time, now());
  const blocks = immediates.length === 0 && !(due !== undefined && due <= time);
  if (blocks && due !== alarm) {
    alarm = due;
    setAlarm(due === undefined ? undefined : due - time);
  }
  if (blocks || watchers.size > 0) {
    for (const request of wait([...watchers.keys()], blocks)) {
      if (request === ALARM) time = Math.max(time, alarm as number);
      const watcher = watchers.get(request);
      if (watcher === undefined) continue;
      watchers.delete(request);
      run(watcher);
      drain();
    }
  }
  if (timers.length > 0) runAll(timers.splice(firstDueBy(time)).reverse());
  if (immediates.length > 0) runImmediates();
  return true;
}

/** Skips to the next timer and runs it, since the build has no clock to wait on. Returns false if there is none. */
export function skipToTimer(): boolean {
  const timer = timers.pop();
  if (timer === undefined) return false;
  time = timer.due;
  runAll([timer]);
  return true;
}

/** Forgets every timer, immediate and request, so that none of their callbacks runs. */
export function dropPending(): void {
  drops++;
  if (timers.length > 0) timers.length = 0;
  if (immediates.length > 0) immediates = [];
  if (watchers.size > 0) watchers.clear();
  if (alarm !== undefined) setAlarm(undefined);
  alarm = undefined;
}
