/** Keeps what a page shows up to date, and knows when it is not. */

import { useEffect, useRef, useState } from "preact/hooks";
import { onReread } from "./api.ts";
import { Outage } from "./refusals.ts";
import { Signal, useSignal } from "./signal.ts";

const SLOW_MS = 4000;
const TIMEOUT_MS = 15_000;
/** A costly read rests this many times as long as it took, so an open page takes at most 1% of one core. */
const COSTLY = { restFactor: 100, longestRestMs: 300_000, timeoutMs: 120_000 };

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
  /** Whether the host's work for it grows with the number of runs. */
  isCostly?: boolean;
}

/** Reads `path` again and again while the tab is shown, and at once after an action. `null` reads nothing. */
export function useLive<T>(
  path: string | null,
  read: (path: string, signal: AbortSignal, last?: T) => Promise<T>,
  { everyMs = 1500, isCostly = false }: Pace = {},
): Live<T> {
  const latest = useRef<Live<T> & { path: string | null }>({ path });
  const [, setDrawn] = useState({});
  const [round, setRound] = useState({});
  const shown = useSignal(isShown);
  if (latest.current.path !== path) latest.current = { path };
  useEffect(() => onReread(() => setRound({})), []);
  useEffect(() => () => report(latest), [path]);
  useEffect(() => {
    if (path === null) return;
    const stop = new AbortController();
    const isWanted = (): boolean => !stop.signal.aborted && latest.current.path === path;
    const complain = (problem: Error): void => report(latest, { problem, readAt: latest.current.readAt });
    /** Gives how long to rest. */
    const readOnce = async (): Promise<number> => {
      const began = Date.now();
      const signal = AbortSignal.any([stop.signal, AbortSignal.timeout(isCostly ? COSTLY.timeoutMs : TIMEOUT_MS)]);
      const slow = setTimeout(() => isCostly || complain(new Outage("The host is slow to answer.")), SLOW_MS);
      const next: Live<T> = await read(path, signal, latest.current.value).then(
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
      const earned = isCostly && !next.problem ? COSTLY.restFactor * (Date.now() - began) : 0;
      return Math.max(everyMs, Math.min(earned, COSTLY.longestRestMs));
    };
    const follow = async (): Promise<void> => {
      while (isWanted() && (shown || !latest.current.readAt)) await pause(await readOnce());
    };
    void follow();
    return () => stop.abort();
  }, [path, round, shown, everyMs]);
  return latest.current;
}
