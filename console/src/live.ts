/** Keeps what a page shows up to date, and knows when it is not. */

import { useEffect, useRef, useState } from "preact/hooks";
import { onReread } from "./api.ts";
import { Outage } from "./refusals.ts";
import { Signal, useSignal } from "./signal.ts";

/** A read may rest this many times as long as it took, so that repeating it takes about 1% of a core. */
const REST_FACTOR = 100;
/** A list has no time beside it, so it never rests for long. A count may take long, and its page says when it was made. */
const COSTS = {
  fixed: { longestRestMs: 0, slowMs: 4000, timeoutMs: 15_000 },
  list: { longestRestMs: 5000, slowMs: 4000, timeoutMs: 15_000 },
  count: { longestRestMs: 300_000, slowMs: 60_000, timeoutMs: 120_000 },
};

export interface Live<T> {
  /** The last value that was read. It stays when a later read fails. */
  value?: T;
  readAt?: number;
  problem?: Error;
}

export interface Trouble {
  problem: Error;
  /** When the data that is still shown was read. */
  readAt?: number;
}

/** Each reader whose data is out of date has its own entry, so that one reader's success hides no other's failure. */
export const troubles = new Signal<ReadonlyMap<object, Trouble>>(new Map());
export const isShown = new Signal(!document.hidden);
document.addEventListener("visibilitychange", () => isShown.set(!document.hidden));

export function report(reader: object, trouble?: Trouble): void {
  if (!trouble && !troubles.value.has(reader)) return;
  const next = new Map(troubles.value);
  if (trouble) next.set(reader, trouble);
  else next.delete(reader);
  troubles.set(next);
}

export function pause(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

interface Pace {
  everyMs?: number;
  /** The host's work for a `list` or a `count` grows with the number of runs. */
  cost?: keyof typeof COSTS;
}

/** Reads `path` again and again while the tab is shown, and at once after an action. `null` reads nothing. */
export function useLive<T>(
  path: string | null,
  read: (path: string, signal: AbortSignal, last?: T) => Promise<T>,
  { everyMs = 1500, cost = "fixed" }: Pace = {},
): Live<T> {
  const latest = useRef<Live<T> & { path: string | null }>({ path });
  const reader = useRef(read);
  reader.current = read;
  const [, setDrawn] = useState({});
  const [round, setRound] = useState({});
  const shown = useSignal(isShown);
  if (latest.current.path !== path) latest.current = { path };
  useEffect(() => onReread(() => setRound({})), []);
  useEffect(() => () => report(latest), [path]);
  useEffect(() => {
    if (path === null) return;
    const { longestRestMs, slowMs, timeoutMs } = COSTS[cost];
    const stop = new AbortController();
    const isWanted = (): boolean => !stop.signal.aborted && latest.current.path === path;
    const complain = (problem: Error): void => report(latest, { problem, readAt: latest.current.readAt });
    /** Gives how long to rest. */
    const readOnce = async (): Promise<number> => {
      const began = Date.now();
      const signal = AbortSignal.any([stop.signal, AbortSignal.timeout(timeoutMs)]);
      const slow = setTimeout(() => isWanted() && complain(new Outage("The host is slow to answer.")), slowMs);
      const next: Live<T> = await reader.current(path, signal, latest.current.value).then(
        (value) => ({ value, readAt: began, problem: undefined }),
        (problem: Error) => ({ problem }),
      );
      clearTimeout(slow);
      if (!isWanted()) return 0;
      latest.current = { ...latest.current, ...next };
      // Where there is no value, the page itself shows a refusal.
      if (next.problem && (next.problem instanceof Outage || latest.current.readAt)) complain(next.problem);
      else report(latest);
      setDrawn({});
      const earned = next.problem ? 0 : REST_FACTOR * (Date.now() - began);
      return Math.max(everyMs, Math.min(earned, longestRestMs));
    };
    const follow = async (): Promise<void> => {
      while (isWanted() && (shown || !latest.current.readAt)) await pause(await readOnce());
    };
    void follow();
    return () => stop.abort();
  }, [path, round, shown, everyMs]);
  return latest.current;
}
