/** Reads one page of a search, and from then on follows the runs that it had, whether or not it would still have them. */

import { find, get, url } from "../api.ts";
import { queryOf, type Values } from "../route.ts";
import type { List, Run } from "../types.ts";

export const PAGE_RUNS = 50;
/** Of the open runs that have stopped matching, each read looks up this many again. */
const LOOKUPS = 5;

export interface Shown extends List<Run> {
  /** Whether a fresh read of the page has given other runs since. */
  hasChanged: boolean;
  /** How many of its runs would then be newer than those shown. */
  newer: number;
  /** When each run that has stopped matching was last looked up. */
  lookedUp: Map<string, number>;
}

export function keyOf({ id, created_at }: Run): string {
  return `${created_at} ${id}`;
}

export async function readPage(search: URLSearchParams, signal: AbortSignal, last?: Shown): Promise<Shown> {
  const list = (more: Values): Promise<List<Run>> =>
    get(`v1/runs${queryOf(search, { limit: PAGE_RUNS }, more)}`, signal);
  const page = await list({});
  if (!last || (last.items.length === 0 && !last.hasChanged))
    return { ...page, hasChanged: false, newer: 0, lookedUp: new Map() };
  const times = last.items.map(({ created_at }) => Date.parse(created_at));
  const newest = Math.max(0, ...times);
  const known = new Map<string, Run | null>(page.items.map((run) => [keyOf(run), run]));
  const missing = (): Run[] => last.items.filter((run) => !known.has(keyOf(run)));
  const newer = page.items.filter(({ created_at }) => Date.parse(created_at) > newest).length;
  const hasChanged = last.hasChanged || String(page.items.map(keyOf)) !== String(last.items.map(keyOf));
  if (newer > 0 && page.next && missing().length > 0) {
    // Newer runs have pushed them off the page, and one more request finds them all.
    const { items } = await list({
      since: new Date(Math.min(...times)).toISOString(),
      until: new Date(newest + 1).toISOString(),
    });
    for (const run of items) known.set(keyOf(run), run);
  }
  const lookedUp = new Map([...last.lookedUp].filter(([key]) => !known.has(key)));
  const lastLook = (run: Run): number => lookedUp.get(keyOf(run)) ?? 0;
  const again = missing().filter((run) => lastLook(run) > 0 && !run.ended_at);
  const due = [
    ...missing().filter((run) => lastLook(run) === 0),
    ...again.sort((left, right) => lastLook(left) - lastLook(right)).slice(0, LOOKUPS),
  ];
  const lookUp = async (run: Run): Promise<void> => {
    const now = await find<Run>(url`v1/runs/${run.id}`, signal);
    known.set(keyOf(run), now && keyOf(now) === keyOf(run) ? now : null);
    lookedUp.set(keyOf(run), Date.now());
  };
  await Promise.all(due.map(lookUp));
  const items = last.items.flatMap((run) => (known.has(keyOf(run)) ? (known.get(keyOf(run)) ?? []) : run));
  return { items, next: last.next, hasChanged, newer, lookedUp };
}
