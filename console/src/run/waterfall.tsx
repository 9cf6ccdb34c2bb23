/** A run's operations on a common scale of time, so that those which overlap are seen to. */

import type { VNode } from "preact";
import { Badge, Card, Facts, RunLink } from "../parts/basics.tsx";
import { FailureView, JsonView } from "../parts/json.tsx";
import { Rows } from "../parts/rows.tsx";
import type { Run } from "../types.ts";
import { count, dateAndTime, span } from "../words.ts";
import { CutNote, Entries } from "./journal.tsx";
import type { Operation, Part, State, Stretch } from "./operations.ts";
import { scaleOf } from "./scale.ts";
import type { Story } from "./story.ts";

const FOLDS_SHOWN = 50;
const FOLDS_NAMED = 5;
const TONES: Partial<Record<State, string>> = { done: "completed", failed: "failed", "timed out": "paused" };

interface Props {
  run: Run;
  story: Story;
  /** Some of the run's children, as they are now. */
  offspring: Run[];
  cause: Operation | undefined;
  chosen: Operation | undefined;
  onChoose(operation: Operation | undefined): void;
}

type Standing = [tone: string, word: string];

function standingOf(operation: Operation, { run, offspring, cause }: Props): Standing {
  const { state, kind, parts } = operation;
  if (state !== "open" && state !== "left") return [TONES[state] ?? "cancelled", state];
  const isIt = ({ id, retry_of }: Run): boolean => id === operation.run || retry_of === operation.run;
  const child = kind === "child" || kind === "await" ? offspring.find(isIt) : undefined;
  if (child) return [child.status, child.status];
  // Of a child that is not among those, only what the parent knows is said.
  if (operation.isDetached) return ["pending", "detached"];
  if (state === "left") return ["pending", "told to cancel"];
  if (kind === "child" || kind === "await") return ["waiting", "not ended"];
  if (operation.isExhausted) return ["blocked", "out of attempts"];
  if (operation === cause) return ["blocked", "blocked"];
  if (run.status === "blocked") return ["paused", "held up"];
  const wait = run.waiting_on.find((wait) => wait.operation === operation.number);
  const part = parts.at(-1);
  if (part && part.kind !== "throttle" && part.state !== "open")
    return part.state === "done" ? ["running", "answered"] : ["paused", "backing off"];
  if (run.status === "paused" && operation.throttle && !wait?.task?.claimed) return ["paused", "paused"];
  if (wait?.throttle || part?.kind === "throttle") return ["paused", "at a throttle"];
  if (wait?.task?.claimed) return ["running", "with a worker"];
  if (part?.kind === "queue") return wait?.task?.workers === 0 ? ["blocked", "no worker"] : ["waiting", "queued"];
  return part ? ["running", "running"] : ["waiting", kind === "sleep" ? "sleeping" : "waiting"];
}

export function Waterfall(props: Props): VNode {
  const { run, story, chosen, onChoose } = props;
  const { entries } = story;
  const operations = story.operations.all;
  const first = Date.parse(entries[0]?.at ?? run.created_at);
  const last = Date.parse(entries.at(-1)?.at ?? run.created_at);
  const now = run.ended_at ? last : Math.max(last, Date.now());
  const stretches = operations.flatMap((operation) => [operation, ...operation.parts]);
  const { place, folds } = scaleOf([first, now, ...stretches.flatMap(({ from, to }) => [from, to ?? now])]);
  const across = ({ from, to = now }: { from: number; to?: number }): Record<string, string> => ({
    left: `${100 * place(from)}%`,
    width: `${100 * (place(to) - place(from))}%`,
  });
  const marked = folds.length <= FOLDS_SHOWN ? folds : [];
  const bar = (stretch: Stretch, kind: string): VNode => (
    <span key={stretch} class={`bar ${kind}`} data-state={stretch.state} style={across(stretch)} />
  );
  const cells = (operation: Operation): VNode => {
    const [tone, word] = standingOf(operation, props);
    return (
      <>
        <span>
          <span class="kind">{operation.kind}</span> {operation.name}
          {operation.attempts > 1 && <span class="quiet"> ×{operation.attempts}</span>}
        </span>
        <span class="track">
          {marked.map((fold) => (
            <span key={fold.from} class="fold" style={across(fold)} />
          ))}
          {bar(operation, operation.parts.length > 0 ? "whole" : operation.kind)}
          {operation.parts.map((part) => bar(part, part.kind))}
        </span>
        <span class={word === "done" ? "took" : `took toned ${tone}`}>{word}</span>
        <span class="took">{span((operation.to ?? now) - operation.from)}</span>
      </>
    );
  };
  const summary = `${count(operations.length, "operation")} in ${span(now - first)}`;
  return (
    <Card title="Timeline" aside={<span class="quiet">{summary}</span>}>
      <CutNote story={story} />
      <div class="lanes axis">
        <span>
          {entries.length === 0 ? "Loading…" : operations.length > 0 && folds.length > 0 && "Gaps are folded"}
        </span>
        <span class="track">
          {operations.length > 0 &&
            folds.length <= FOLDS_NAMED &&
            folds.map((fold) => (
              <span key={fold.from} class="fold" style={across(fold)}>
                {span(fold.to - fold.from)}
              </span>
            ))}
        </span>
      </div>
      <Rows items={operations} layout="lanes" chosen={chosen} onChoose={onChoose}>
        {cells}
      </Rows>
      {chosen && (
        <Details key={chosen.number} run={run} operation={chosen} standing={standingOf(chosen, props)} now={now} />
      )}
    </Card>
  );
}

interface DetailsProps {
  run: Run;
  operation: Operation;
  standing: Standing;
  now: number;
}

function Details({ run, operation, standing: [tone, word], now }: DetailsProps): VNode {
  const { number, kind, name, from, parts, result, error, entries } = operation;
  const task = run.waiting_on.find((wait) => wait.operation === number)?.task;
  const of = (kind: Part["kind"]): Part[] => parts.filter((part) => part.kind === kind);
  const places = (kind: Part["kind"], more?: string | null): string =>
    [...new Set([...of(kind).map(({ at }) => at), more])].filter(Boolean).join(", ");
  const waited = (kind: Part["kind"]): string => span(of(kind).reduce((sum, { from, to = now }) => sum + to - from, 0));
  // The journal learns when a task was claimed only from its answer.
  const queued = task?.claimed ? "" : `, where it waited ${waited("queue")}`;
  return (
    <section class="details" aria-label="The chosen operation">
      <h3>
        {name} <Badge tone={tone}>{word}</Badge> <span class="quiet">operation {number}</span>
      </h3>
      <Facts
        facts={[
          ["Began", dateAndTime(from)],
          [kind === "child" || kind === "await" ? "Child" : "Run", operation.run && <RunLink id={operation.run} />],
          [
            "Throttle",
            of("throttle").length > 0
              ? `${places("throttle")}, where it waited ${waited("throttle")}`
              : operation.throttle,
          ],
          ["Queue", of("queue").length > 0 && `${places("queue")}${queued}`],
          ["Worker", places("attempt", task?.worker)],
        ]}
      />
      {result !== undefined && <JsonView value={result} />}
      {error && <FailureView failure={error} />}
      <Entries run={run} entries={entries} />
    </section>
  );
}
