import type { VNode } from "preact";
import { get, url } from "../api.ts";
import { type Json, numberOf } from "../json.ts";
import { useLive } from "../live.ts";
import { useCall } from "../parts/action.tsx";
import { Badge, Card, Heading, Labels, Loaded, Problem, RunLink, Time } from "../parts/basics.tsx";
import { JsonView } from "../parts/json.tsx";
import { Answer, useOutcome } from "../parts/question.tsx";
import { link } from "../route.ts";
import { Actions } from "../run/actions.tsx";
import { FailureView, Journal, Logs, Mailbox, Streamed } from "../run/entries.tsx";
import { useStory } from "../run/follow.ts";
import { Waterfall } from "../run/waterfall.tsx";
import type { Run } from "../types.ts";
import { advice, state } from "../words.ts";

const QUESTIONS_SHOWN = 3;

export function RunPage({ query }: { query: URLSearchParams }): VNode {
  const run = useLive<Run>(url`v1/runs/${query.get("id") ?? ""}`, get, 700);
  return <Loaded live={run}>{(run) => <Shown key={`${run.created_at} ${run.id}`} run={run} />}</Loaded>;
}

function Shown({ run }: { run: Run }): VNode {
  const [story, call, [outcome, onOutcome]] = [useStory(run), useCall(), useOutcome()];
  const asking = run.waiting_on.filter(({ prompt }) => prompt !== null).slice(0, QUESTIONS_SHOWN);
  return (
    <>
      <Heading title={run.id} badge={<Badge tone={run.status} />}>
        <Actions run={run} call={call} />
      </Heading>
      <Problem text={call.problem} />
      <section class={`card state ${run.status}`} aria-label="State">
        <p class="lead">{state(run)}</p>
        {advice(run) && <p>{advice(run)}</p>}
        {asking.map(({ operation, type, prompt }) => (
          <Answer
            key={operation}
            question={{ run: run.id, wait: operation, type: type ?? "", prompt }}
            onOutcome={onOutcome}
          />
        ))}
        {outcome}
      </section>
      <div class="columns">
        <div>
          <Waterfall run={run} story={story} />
          <Streamed story={story} />
          <Logs story={story} />
          <Mailbox run={run} />
          <Journal run={run} story={story} />
        </div>
        <div>
          <About run={run} hasChildren={story.operations.some(({ child }) => child)} />
          <Amounts run={run} />
          {run.error && (
            <Card title="Error">
              <FailureView failure={run.error} />
            </Card>
          )}
          {(run.status === "completed" || run.output !== null) && (
            <Card title="Output">
              <JsonView value={run.output} />
            </Card>
          )}
          <Card title="Input">
            <JsonView value={run.input} />
          </Card>
        </div>
      </div>
    </>
  );
}

function About({ run, hasChildren }: { run: Run; hasChildren: boolean }): VNode {
  const facts = {
    Handler: (
      <>
        <a href={link("runs", { handler: run.handler })}>{run.handler}</a>, version {run.version}
      </>
    ),
    Started: <Time at={run.created_at} />,
    Ended: run.ended_at && <Time at={run.ended_at} />,
    Says: run.message,
    Parent: run.parent && <RunLink id={run.parent} />,
    Children: hasChildren && <a href={link("runs", { parent: run.id })}>List them</a>,
    "Retry of": run.retry_of && <RunLink id={run.retry_of} />,
    "Retried as": run.retried_as && <RunLink id={run.retried_as} />,
    Key: run.concurrency_key,
    Priority: run.priority ? String(run.priority) : null,
    Labels: Object.keys(run.labels).length > 0 && <Labels labels={run.labels} />,
  };
  return (
    <Card title="About">
      <dl>
        {Object.entries(facts).map(
          ([name, fact]) =>
            fact && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{fact}</dd>
              </div>
            ),
        )}
      </dl>
    </Card>
  );
}

function Amounts({ run: { progress, usage, budget } }: { run: Run }): VNode {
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
