/** The ranges of time that the overview offers, and the searches that find the runs behind its figures. */

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

interface Range {
  name: string;
  label: string;
  periodMs: number;
  periods: number;
}

export const RANGES: Range[] = [
  { name: "1h", label: "Last hour", periodMs: MINUTE_MS, periods: 60 },
  { name: "24h", label: "Last 24 hours", periodMs: HOUR_MS, periods: 24 },
  { name: "7d", label: "Last 7 days", periodMs: 6 * HOUR_MS, periods: 28 },
  { name: "30d", label: "Last 30 days", periodMs: 24 * HOUR_MS, periods: 30 },
];

/** Periods start at round times of the browser's zone, so the range reaches back a little further than its name. */
export function startOf({ periodMs, periods }: Range): string {
  const now = Date.now();
  const local = now - new Date().getTimezoneOffset() * MINUTE_MS;
  return new Date(now - (local % periodMs) - periods * periodMs).toISOString();
}

/** A stretch of time, and perhaps one handler. */
export interface Scope {
  since: string;
  until?: string;
  handler?: string;
}

export function endedIn({ since, until, handler }: Scope): Record<string, string | undefined> {
  return { handler, ended_since: since, ended_until: until };
}
