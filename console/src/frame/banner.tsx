import type { VNode } from "preact";
import { troubles } from "../live.ts";
import { Button } from "../parts/button.tsx";
import { lateOutcome } from "../parts/dialog.tsx";
import { Outage } from "../refusals.ts";
import { useSignal } from "../signal.ts";
import { clock } from "../words.ts";

/** Says why the page is out of date, or how a closed dialog has fared. It lies over the page, so that nothing moves when it appears. */
export function Banner(): VNode {
  const all = [...useSignal(troubles).values()];
  const late = useSignal(lateOutcome);
  const problem = all[0]?.problem;
  const oldest = Math.min(...all.flatMap(({ readAt }) => readAt ?? []));
  return (
    <div role="alert">
      {late && (
        <p class="late">
          {late}{" "}
          <Button tone="small" onPress={() => lateOutcome.set("")}>
            Dismiss
          </Button>
        </p>
      )}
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
