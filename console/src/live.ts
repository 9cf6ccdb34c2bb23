/** Keeps what a page shows up to date. */

import { useEffect, useState } from "preact/hooks";
import { actions, isShown, Refusal } from "./api.ts";
import { useSignal } from "./signal.ts";

export interface Live<T> {
  value?: T;
  /** A refusal, or any other failure while there is no value to keep showing. */
  problem?: Error;
}

export function pause(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Reads `path` again and again, and at once after an action. While the host is away, the last value stays. */
export function useLive<T>(
  path: string,
  read: (path: string, signal: AbortSignal) => Promise<T>,
  everyMs = 1500,
): Live<T> {
  const [live, setLive] = useState<Live<T> & { path: string }>({ path });
  const [acted, shown] = [useSignal(actions), useSignal(isShown)];
  useEffect(() => {
    const stop = new AbortController();
    const follow = async (): Promise<void> => {
      do {
        const next = await read(path, stop.signal).then(
          (value) => ({ path, value }),
          (problem: Error) => ({ path, problem }),
        );
        const mayPass = "problem" in next && !(next.problem instanceof Refusal && next.problem.status < 500);
        if (!stop.signal.aborted) setLive((last) => (mayPass && last.path === path && last.value ? last : next));
        await pause(everyMs);
      } while (shown && !stop.signal.aborted);
    };
    void follow();
    return () => stop.abort();
  }, [path, acted, shown, everyMs]);
  return live.path === path ? live : {};
}
