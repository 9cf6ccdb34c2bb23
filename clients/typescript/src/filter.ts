/** Filters for runs, and their query string. */

import type { Status } from "./types.ts";

/** A `Date`, or text such as `2h`, `yesterday` or `2026-03-14 09:30`, which is in UTC unless it has a zone. */
export type Time = Date | string;

/** Every condition that is set must hold. A range of time includes its start and not its end. */
export interface RunFilter {
  status?: Status;
  handler?: string;
  version?: number;
  /** A run must have all of these. */
  labels?: Record<string, string>;
  error_code?: string;
  /** The id of a run, to select its children. */
  parent?: string;
  /** With `until`, the range in which the run was created. */
  since?: Time;
  until?: Time;
  /** With `ended_until`, the range in which the run ended. */
  ended_since?: Time;
  ended_until?: Time;
  id_prefix?: string;
  retried?: boolean;
  /** `false` selects the runs that are open. */
  ended?: boolean;
  /** Selects the runs with a task that waits for a worker on this queue. */
  queue?: string;
  /** Selects the runs with an attempt that waits at this throttle. */
  throttle?: string;
}

export function queryOf({ labels, ...others }: RunFilter): URLSearchParams {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(labels ?? {})) {
    // The host would split the label at that sign, and look for another one.
    if (name.includes("=")) throw new TypeError(`the label "${name}" has "=" in its name; remove it`);
    query.append("label", `${name}=${value}`);
  }
  for (const [name, value] of Object.entries(others)) {
    if (value === undefined || value === null) continue;
    query.append(name, value instanceof Date ? value.toISOString() : String(value));
  }
  return query;
}
