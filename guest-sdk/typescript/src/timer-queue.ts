/** The real timers that are waiting, as a binary heap. Of two that are due together, the older comes first. */

import type { Task } from "./loop.ts";

export interface Timer extends Task {
  readonly due: number;
  readonly order: number;
  /** Its place in the heap, or -1 once it has left. */
  index: number;
}

const heap: Timer[] = [];

function isBefore(timer: Timer, other: Timer | undefined): boolean {
  return other === undefined || (timer.due - other.due || timer.order - other.order) < 0;
}

function put(timer: Timer, index: number): void {
  heap[index] = timer;
  timer.index = index;
}

/** Fills the gap at `index` with the timer, after moving the gap up or down to where the timer belongs. */
function settle(timer: Timer, index: number): void {
  let gap = index;
  for (; gap > 0 && isBefore(timer, heap[(gap - 1) >> 1]); gap = (gap - 1) >> 1)
    put(heap[(gap - 1) >> 1] as Timer, gap);
  for (let left = 2 * gap + 1; left < heap.length; left = 2 * gap + 1) {
    const child = isBefore(heap[left] as Timer, heap[left + 1]) ? left : left + 1;
    if (isBefore(timer, heap[child])) break;
    put(heap[child] as Timer, gap);
    gap = child;
  }
  put(timer, gap);
}

export function firstTimer(): Timer | undefined {
  return heap[0];
}

export function insertTimer(timer: Timer): void {
  settle(timer, heap.length);
}

export function removeTimer(timer: Timer): void {
  if (heap[timer.index] !== timer) return;
  const last = heap.pop() as Timer;
  if (last !== timer) settle(last, timer.index);
  timer.index = -1;
}

export function removeAllTimers(): void {
  if (heap.length > 0) heap.length = 0;
}
