/** Which version of each handler is current. */

import { getAll } from "../api.ts";
import { type Live, useLive } from "../live.ts";
import type { Version } from "../types.ts";

export function useHandlers(everyMs = 5000): Live<Version[]> {
  return useLive<Version[]>("v1/handlers", getAll, { everyMs });
}

export function useCurrentVersion(name: string): number | undefined {
  return useHandlers(1500).value?.find(({ handler }) => handler === name)?.version;
}

/** For a dialog that was opened while `seen` was current. */
export function sinceOpened(seen: number | undefined, current: number | undefined): string | false {
  const hasChanged = seen !== undefined && current !== undefined && current !== seen;
  return hasChanged && `Version ${current} has become current since you opened this. Close it, and look again.`;
}
