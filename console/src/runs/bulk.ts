/** Applies one verb to many runs. They are picked first, so the verb reaches exactly the runs that were counted. */

import { get, getAll, pagesOf, post, url } from "../api.ts";
import { pause } from "../live.ts";
import type { Fields } from "../parts/fields.tsx";
import { Outage, Refusal } from "../refusals.ts";
import { queryOf } from "../route.ts";
import { repair } from "../run/repair.ts";
import type { Recorded, Run, RunCounts, Version } from "../types.ts";
import { count, figure } from "../words.ts";

const MOST_RUNS = 10_000;
/** A browser has six connections to a host, and the page needs some of them. */
const AT_ONCE = 3;

export interface Picked extends Pick<Run, "id" | "created_at" | "status" | "parent" | "handler" | "version"> {
  /** The version of its handler that was current when it was picked. */
  current: number | undefined;
}

export interface Verb {
  name: string;
  done: string;
  /** The runs that it applies to, in words and as filters. */
  appliesTo: string;
  selections: Record<string, string>[];
  /** Gives whether anything changed. */
  apply(run: Picked, options: Fields, search: URLSearchParams): Promise<boolean>;
}

export const RETRY: Verb = {
  name: "Retry",
  done: "retried",
  appliesTo: "have failed, and have not been retried",
  selections: [{ status: "failed", retried: "false" }],
  async apply({ id, parent, created_at, current }, { version, children, repeats }) {
    if (parent && !children) {
      if ((await get<Run>(url`v1/runs/${id}`, AbortSignal.timeout(60_000))).retried_as) return true;
      throw new Refusal(
        "child",
        "Its parent was not retried, or has dealt with its failure. To retry it by itself, start over, and allow children.",
      );
    }
    const target = version === "current" && { version: current, latest_version: true };
    await post(url`v1/runs/${id}/retry`, { ...target, allow_repeat: Boolean(repeats), expect: { created_at } });
    return true;
  },
};

/** Whether the run is blocked on a version that may since have been fixed. */
export function isBehind({ status, version, current }: Picked): boolean {
  return status === "blocked" && version !== current;
}

export const RESUME: Verb = {
  name: "Resume",
  done: "resumed",
  appliesTo: "are paused or blocked",
  selections: [{ status: "paused" }, { status: "blocked" }],
  async apply(run, { moves }) {
    const { id, created_at, status, current } = run;
    if (moves && current && isBehind(run)) return repair(run, current).then(() => true);
    return (await post<Recorded>(url`v1/runs/${id}/resume`, { expect: { created_at, status } })).recorded;
  },
};

export const CANCEL: Verb = {
  name: "Cancel",
  done: "cancelled",
  appliesTo: "have not ended",
  selections: [{ ended: "false" }],
  async apply({ id, created_at, status }, { reason, force }, search) {
    // A run that was picked for its status is spared once it has another.
    const expect = { created_at, status: search.has("status") ? status : undefined };
    const cancel = { reason: reason || null, force: Boolean(force), expect };
    return (await post<Recorded>(url`v1/runs/${id}/cancel`, cancel)).recorded;
  },
};

/** Gives the runs oldest first, except that children come last, since a parent's retry takes them along. */
export async function pick(verb: Verb, search: URLSearchParams, signal: AbortSignal): Promise<Picked[]> {
  const queries = verb.selections
    .filter((selection) => Object.entries(selection).every(([name, value]) => (search.get(name) ?? value) === value))
    .map((selection) => queryOf(search, selection));
  let total = 0;
  for (const query of queries) total += (await get<RunCounts>(`v1/run-counts${query}`, signal)).total;
  if (total > MOST_RUNS) {
    const command = `stepwell ${verb.name.toLowerCase()}`;
    const limit = `the console takes ${figure(MOST_RUNS)} at a time`;
    throw new Error(`This is ${count(total, "run")}, and ${limit}. Narrow the search, or use “${command}”.`);
  }
  const handlers = await getAll<Version>("v1/handlers", signal);
  const versions = new Map(handlers.map(({ handler, version }) => [handler, version]));
  const picked = new Map<string, Picked>();
  for (const query of queries)
    for await (const page of pagesOf<Run>(`v1/runs${query}`, signal))
      for (const { id, created_at, status, parent, handler, version } of page)
        picked.set(id, { id, created_at, status, parent, handler, version, current: versions.get(handler) });
  return [...picked.values()].reverse().sort((left, right) => Number(!!left.parent) - Number(!!right.parent));
}

export class Job {
  readonly total: number;
  changed = 0;
  unchanged = 0;
  readonly refused: { run: string; reason: string }[] = [];
  isWorking = false;
  /** Why it has stopped before its end, unless the user stopped it. */
  problem: Error | undefined;
  readonly #waiting: Picked[];
  readonly #apply: (run: Picked) => Promise<boolean>;
  readonly #gapMs: number;
  #isWanted = false;

  constructor(verb: Verb, runs: Picked[], options: Fields, search: URLSearchParams) {
    this.total = runs.length;
    this.#waiting = runs.toReversed();
    this.#apply = (run) => verb.apply(run, options, search);
    this.#gapMs = options.rate ? 1000 / Number(options.rate) : 0;
  }

  get settled(): number {
    return this.changed + this.unchanged + this.refused.length;
  }

  /** Works until it is done or stopped. Calling it again goes on from there. */
  async work(onProgress: () => void): Promise<void> {
    Object.assign(this, { isWorking: true, problem: undefined });
    this.#isWanted = true;
    while (this.#isWanted && this.#waiting.length > 0) {
      onProgress();
      // A child waits for every run before it, one of which may be its parent.
      const isAlone = this.#gapMs > 0 || this.#waiting.slice(-AT_ONCE).some(({ parent }) => parent);
      const batch = this.#waiting.splice(isAlone ? -1 : -AT_ONCE).reverse();
      await Promise.all([...batch.map((run) => this.#settle(run)), this.#gapMs > 0 && pause(this.#gapMs)]);
    }
    this.isWorking = false;
    onProgress();
  }

  stop(): void {
    this.#isWanted = false;
  }

  async #settle(run: Picked): Promise<void> {
    try {
      if (await this.#apply(run)) this.changed++;
      else this.unchanged++;
    } catch (error) {
      if (error instanceof Refusal && error.code !== "unauthorized") {
        this.refused.push({ run: run.id, reason: error.message });
      } else {
        this.#waiting.push(run);
        this.problem =
          error instanceof Outage
            ? new Error("A request got no answer from the host. It is safe to go on.")
            : (error as Error);
        this.stop();
      }
    }
  }
}
