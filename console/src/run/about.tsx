/** The cards beside a run's timeline: its facts, its relatives, its amounts and its data. */

import type { VNode } from "preact";
import { get, url } from "../api.ts";
import { type Json, numberOf } from "../json.ts";
import { useLive } from "../live.ts";
import { Badge, Card, Facts, RunLink, RunsLink } from "../parts/basics.tsx";
import { Labels } from "../parts/filters.tsx";
import { JsonView } from "../parts/json.tsx";
import { useSteady } from "../steady.ts";
import type { List, Run } from "../types.ts";
import { dateAndTime } from "../words.ts";
import type { Story } from "./story.ts";
import { standing } from "./words.ts";

const CHILDREN_SHOWN = 10;

export function About({ run, story: { fork } }: { run: Run; story: Story }): VNode {
  const related = (id: string | null | undefined): VNode | false => !!id && <RunLink id={id} />;
  const handler = (
    <>
      <RunsLink to={{ handler: run.handler }}>{run.handler}</RunsLink>, version {run.version}
    </>
  );
  return (
    <Card title="About">
      <Facts
        facts={[
          ["Handler", handler],
          ["Started", dateAndTime(run.created_at)],
          ["Ended", run.ended_at && dateAndTime(run.ended_at)],
          ["Says", run.message],
          ["Parent", related(run.parent)],
          ["Fork of", related(fork?.source)],
          ["Retry of", related(run.retry_of)],
          ["Retried as", related(run.retried_as)],
          ["Key", run.concurrency_key],
          ["Priority", run.priority !== 0 && String(run.priority)],
          ["Labels", Object.keys(run.labels).length > 0 && <Labels labels={run.labels} />],
        ]}
      />
    </Card>
  );
}

export function Children({ run, list: { items, next } }: { run: Run; list: List<Run> }): VNode | null {
  const [held] = useSteady(items, ({ id }) => id);
  return held.length === 0 ? null : (
    <Card title="Children" aside={<RunsLink to={{ parent: run.id }}>List all</RunsLink>}>
      {held.slice(0, CHILDREN_SHOWN).map(({ key, item, isGone }) => (
        <div key={key} class="spread">
          <RunLink id={key} />
          {isGone ? (
            <span class="quiet">no longer followed here</span>
          ) : (
            <Badge tone={item.status}>{standing(item)}</Badge>
          )}
        </div>
      ))}
      {(next || held.length > CHILDREN_SHOWN) && <p class="quiet">It has more than these.</p>}
    </Card>
  );
}

export function PublishedState({ run }: { run: Run }): VNode | null {
  const everyMs = run.ended_at ? 60_000 : 1500;
  const state = useLive<Record<string, Json>>(url`v1/runs/${run.id}/state`, get, { everyMs }).value ?? {};
  return Object.keys(state).length === 0 ? null : (
    <Card title="Published state">
      <JsonView value={state} />
    </Card>
  );
}

export function Amounts({ run: { progress, usage, budget } }: { run: Run }): VNode {
  const metrics = Object.keys({ ...usage, ...budget }).sort();
  const own = (amounts: Run["usage"], metric: string): number | null =>
    Object.hasOwn(amounts, metric) ? numberOf(amounts[metric]) : null;
  const known = (amount: Json): number | null => (amount === null ? null : numberOf(amount));
  return (
    <>
      {progress && (
        <Card title="Progress">
          <Gauge name={progress.stage} value={known(progress.current)} most={known(progress.total)} />
        </Card>
      )}
      {metrics.length > 0 && (
        <Card title="Usage">
          {metrics.map((metric) => (
            <Gauge key={metric} name={metric} value={own(usage, metric) ?? 0} most={own(budget, metric)} />
          ))}
        </Card>
      )}
    </>
  );
}

function Gauge({ name, value, most }: { name: string; value: number | null; most: number | null }): VNode {
  const show = (amount: number): string => amount.toLocaleString("en", { maximumSignificantDigits: 10 });
  return (
    <div class={(value ?? 0) > (most ?? Number.POSITIVE_INFINITY) ? "gauge over" : "gauge"}>
      <span>{name}</span>
      <span>
        {value !== null && show(value)}
        {most !== null && <span class="quiet"> of {show(most)}</span>}
      </span>
      {most !== null && <progress aria-label={name} max={most || 1} value={value ?? 0} />}
    </div>
  );
}
