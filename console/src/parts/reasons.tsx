/** Lists of runs in a report. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { count, figure } from "../words.ts";
import { RunLink } from "./basics.tsx";
import { Button } from "./button.tsx";

const SHOWN_AT_FIRST = 5;

/** Gives the items to show, and a button for the rest if there are any. */
export function useCut<T>(items: T[], noun = ""): [T[], VNode | false] {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? items : items.slice(0, SHOWN_AT_FIRST);
  const more = shown.length < items.length && (
    <Button tone="small" onPress={() => setWhole(true)}>
      Show all {figure(items.length)} {noun}
    </Button>
  );
  return [shown, more];
}

/** A dialog's links need `inNewTab`, since leaving the page would end its work. */
export function RunIds({ ids, inNewTab }: { ids: string[]; inNewTab?: boolean }): VNode {
  const [shown, more] = useCut(ids);
  return (
    <p class="ids">
      {shown.map((id) => (
        <RunLink key={id} id={id} inNewTab={inNewTab} />
      ))}
      {more}
    </p>
  );
}

/** Groups runs by why they were left as they are. A token with the role `deploy` is told no ids. */
export function Reasons({ runs, inNewTab }: { runs: { run: string; reason: string }[]; inNewTab?: boolean }): VNode {
  const [shown, more] = useCut([...Map.groupBy(runs, ({ reason }) => reason)], "reasons");
  return (
    <div>
      {shown.map(([reason, group]) => (
        <div key={reason}>
          <p>
            {count(group.length, "run")}: {reason}
          </p>
          <RunIds ids={group.map(({ run }) => run).filter(Boolean)} inNewTab={inNewTab} />
        </div>
      ))}
      {more}
    </div>
  );
}
