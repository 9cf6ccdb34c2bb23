import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Badge, Card, RunLink } from "../parts/basics.tsx";
import { JsonView } from "../parts/json.tsx";
import { Rows } from "../parts/rows.tsx";
import type { Run } from "../types.ts";
import { count, span } from "../words.ts";
import { EntryView, FailureView } from "./entries.tsx";
import { scaleOf } from "./scale.ts";
import type { Operation, Story, Stretch } from "./story.ts";

const FOLDS_SHOWN = 50;
const FOLDS_NAMED = 5;
const ENTRIES_SHOWN = 20;
const TONES = { open: "running", done: "completed", failed: "failed", dropped: "cancelled" };

export function Waterfall({ run, story }: { run: Run; story: Story }): VNode {
  const [chosen, choose] = useState<Operation | null>(null);
  const { operations, entries } = story;
  const [first, last] = [
    Date.parse(entries[0]?.at ?? run.created_at),
    Date.parse(entries.at(-1)?.at ?? run.created_at),
  ];
  const now = run.ended_at ? last : Math.max(last, Date.now());
  const stretches = operations.flatMap((operation) => [operation, ...operation.attempts]);
  const { place, folds } = scaleOf([first, now, ...stretches.flatMap(({ from, to }) => [from, to ?? now])]);
  const across = ({ from, to = now }: { from: number; to?: number }): Record<string, string> => ({
    left: `${100 * place(from)}%`,
    width: `${100 * (place(to) - place(from))}%`,
  });
  const marked = folds.length <= FOLDS_SHOWN ? folds : [];
  const bar = (stretch: Stretch, kind: string): VNode => (
    <span key={stretch} class={`bar ${kind} ${stretch.state}`} style={across(stretch)} />
  );
  const row = (operation: Operation): VNode => (
    <button
      type="button"
      class="row lanes"
      key={operation.number}
      aria-pressed={operation === chosen}
      onClick={() => choose(operation === chosen ? null : operation)}
    >
      <span>
        <span class="kind">{operation.kind}</span> {operation.name}
        {operation.attempts.length > 1 && <span class="quiet"> ×{operation.attempts.length}</span>}
      </span>
      <span class="track">
        {marked.map((fold) => (
          <span key={fold.from} class="fold" style={across(fold)} />
        ))}
        {bar(operation, operation.kind === "step" ? "whole" : operation.kind)}
        {operation.attempts.map((attempt) => bar(attempt, "step"))}
      </span>
      <span class={`took ${operation.state}`}>
        {operation.state === "failed" ? "failed" : span((operation.to ?? now) - operation.from)}
      </span>
    </button>
  );
  return (
    <Card
      title="Timeline"
      aside={
        <span class="quiet">
          {count(operations.length, "operation")} in {span(now - first)}
        </span>
      }
    >
      {(entries[0]?.seq ?? 1) > 1 && <p class="quiet">This starts at entry {entries[0]?.seq}.</p>}
      {operations.length === 0 && <p class="quiet">{entries.length > 0 ? "It has begun no operation." : "Loading…"}</p>}
      {operations.length > 0 && folds.length > 0 && (
        <div class="lanes axis">
          <span>Gaps are folded</span>
          <span class="track">
            {folds.length <= FOLDS_NAMED &&
              folds.map((fold) => (
                <span key={fold.from} class="fold" style={across(fold)}>
                  {span(fold.to - fold.from)}
                </span>
              ))}
          </span>
        </div>
      )}
      <Rows items={operations}>{row}</Rows>
      {chosen && <Details key={chosen.number} run={run} operation={chosen} />}
    </Card>
  );
}

function Details({
  run,
  operation: { number, name, state, child, result, error, entries },
}: {
  run: Run;
  operation: Operation;
}): VNode {
  return (
    <div class="details">
      <h3>
        {name} <Badge tone={TONES[state]}>{state}</Badge> <span class="quiet">operation {number}</span>
      </h3>
      {child && (
        <p>
          The child is <RunLink id={child} />.
        </p>
      )}
      {result !== undefined && <JsonView value={result} />}
      {error && <FailureView failure={error} />}
      {entries.slice(-ENTRIES_SHOWN).map((entry) => (
        <details key={entry.seq}>
          <summary>
            <span class="quiet">{entry.seq}</span> {entry.kind} <span class="quiet">{entry.error?.message}</span>
          </summary>
          <EntryView run={run} entry={entry} />
        </details>
      ))}
    </div>
  );
}
