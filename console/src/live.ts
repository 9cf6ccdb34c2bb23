/** Keeps what a page shows up to date. */

import { useEffect, useState } from "preact/hooks";
import { actions, isShown, Refusal } from "./api.ts";
import { useSignal } from "./signal.ts";

export interface Live<T> {
  value?: T;
  refusal?: Refusal;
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
          (refusal) => refusal instanceof Refusal && refusal.status < 500 && { path, refusal },
        );
        if (next && !stop.signal.aborted) setLive(next);
        await pause(everyMs);
      } while (shown && !stop.signal.aborted);
    };
    void follow();
    return () => stop.abort();
  }, [path, acted, shown, everyMs]);
  return live.path === path ? live : {};
}
