import type { VNode } from "preact";
import { troubles } from "../live.ts";
import { Outage } from "../refusals.ts";
import { useSignal } from "../signal.ts";
import { clock } from "../words.ts";

/** Says that the page is out of date, and why. It lies over the page, so that nothing moves when it appears. */
export function Banner(): VNode {
  const all = [...useSignal(troubles).values()];
  const problem = all[0]?.problem;
  const oldest = Math.min(...all.flatMap(({ readAt }) => readAt ?? []));
  return (
    <div role="alert">
      {problem && (
        <p class="outage">
          {problem.message}
          {Number.isFinite(oldest) && ` What you see is from ${clock(oldest)}.`}
          {problem instanceof Outage && " This page catches up by itself."}
        </p>
      )}
    </div>
  );
}
