import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { get, getAll, post, Refusal, url } from "../api.ts";
import { useLive } from "../live.ts";
import { Action, useCall } from "../parts/action.tsx";
import { Badge, Card, Heading, Loaded, Problem, RunLink, Table, Time } from "../parts/basics.tsx";
import { link } from "../route.ts";
import type { List, Relay, Schedule, Upgraded, Version } from "../types.ts";
import { count, exactSpan } from "../words.ts";

const EVERY_MS = 5000;
/** Older versions are shown too, if they have open runs. */
const NEWEST_SHOWN = 5;
const RUNS_SHOWN = 10;
const RELAY_STATES = { healthy: "completed", failing: "paused", open: "failed", absent: "cancelled" };

export function Handlers(): VNode {
  const handlers = useLive<Version[]>("v1/handlers", getAll, EVERY_MS);
  return (
    <>
      <Heading title="Handlers" />
      <Loaded live={handlers}>
        {(items) =>
          items.length > 0 ? (
            items.map(({ handler }) => <Handler key={handler} name={handler} />)
          ) : (
            <p class="empty">
              No handlers yet. Add one with <code>stepwell deploy</code>.
            </p>
          )
        }
      </Loaded>
      <Schedules />
      <Relays />
    </>
  );
}

interface Report extends Upgraded {
  isDry: boolean;
}

function Handler({ name }: { name: string }): VNode {
  const versions = useLive<Version[]>(url`v1/handlers/${name}/versions`, getAll, EVERY_MS);
  const [[report, setReport], [showsAll, setShowsAll], call] = [
    useState<Report | null>(null),
    useState(false),
    useCall(),
  ];
  const to = versions.value?.find(({ current }) => current)?.version;
  const behind = versions.value?.reduce((sum, { current, open_runs = 0 }) => sum + (current ? 0 : open_runs), 0) ?? 0;
  const upgrade = async (isDry: boolean): Promise<void> => {
    let all: Report = { isDry, moved: [], kept: [], next: null };
    do {
      const { moved, kept, next } = await post<Upgraded>(url`v1/handlers/${name}/upgrade`, {
        to,
        dry_run: isDry,
        cursor: all.next,
      });
      all = { isDry, moved: all.moved.concat(moved), kept: all.kept.concat(kept), next };
      setReport(all);
    } while (all.next);
  };
  const row = ({
    version,
    current,
    open_runs = 0,
    created_at,
    deployment,
  }: Version): [number, ...(VNode | false)[]] => [
    version,
    <>
      v{version} {current && <Badge tone="completed">current</Badge>}
    </>,
    <span key="edition">{deployment.edition}</span>,
    <a key="runs" href={link("runs", { handler: name, version })}>
      {open_runs.toLocaleString("en")}
    </a>,
    <Time key="time" at={created_at} />,
    <code key="digest">{deployment.component.slice(0, 12)}</code>,
    !current && (
      <Action
        label={version < (to ?? 0) ? "Roll back" : "Make current"}
        title={`Give new runs of ${name} version ${version}?`}
        verb={`Use version ${version}`}
        tone="small"
        act={() => post(url`v1/handlers/${name}/rollback`, { to: version })}
      >
        <p>Open runs stay on the version that they have, until you upgrade them.</p>
      </Action>
    ),
  ];
  const buttons = behind > 0 && (
    <div class="buttons">
      <button type="button" disabled={call.isBusy} onClick={() => call.run(() => upgrade(true))}>
        Dry run
      </button>
      <Action
        label={`Upgrade ${count(behind, "run")}`}
        title={`Move open runs of ${name} to version ${to}?`}
        verb="Upgrade"
        tone="primary"
        act={() => upgrade(false)}
      >
        <p>Each is replayed on that version first. One that does not fit stays where it is.</p>
      </Action>
    </div>
  );
  return (
    <Card title={name} aside={buttons}>
      <Loaded live={versions}>
        {(items) => {
          const shown = items.filter(
            ({ current, open_runs }, index) => showsAll || index < NEWEST_SHOWN || current || open_runs,
          );
          return (
            <>
              <Table heads={["Version", "Edition", "Open runs", "Deployed", "Component", ""]} rows={shown.map(row)} />
              {shown.length < items.length && (
                <button type="button" class="small" onClick={() => setShowsAll(true)}>
                  Show all {items.length} versions
                </button>
              )}
            </>
          );
        }}
      </Loaded>
      <Problem text={call.problem} />
      <div role="status">{report && <Differences report={report} />}</div>
    </Card>
  );
}

function Differences({ report: { isDry, moved, kept, next } }: { report: Report }): VNode {
  const verbs = isDry ? ["would move", "would stay"] : ["moved", "stayed"];
  return (
    <div class="report">
      <p>
        <strong>
          {isDry && "Dry run: "}
          {count(moved.length, "run")} {verbs[0]}, and {kept.length} {verbs[1]}
          {next ? " so far…" : "."}
        </strong>
      </p>
      {Array.from(
        Map.groupBy(kept, ({ reason }) => reason),
        ([reason, runs]) => (
          <div key={reason}>
            <p>
              {count(runs.length, "run")}: {reason}
            </p>
            <p class="ids">
              {runs.slice(0, RUNS_SHOWN).map(({ run }) => (
                <RunLink key={run} id={run} />
              ))}
              {runs.length > RUNS_SHOWN && "…"}
            </p>
          </div>
        ),
      )}
    </div>
  );
}

function Schedules(): VNode {
  const [schedules, call] = [useLive<Schedule[]>("v1/schedules", getAll, EVERY_MS), useCall()];
  const row = ({
    name,
    settings,
    paused,
    next_ticks: [next],
    last_run,
    warning,
  }: Schedule): [string, ...ComponentChildren[]] => [
    name,
    name,
    settings.handler,
    <>
      {settings.cron && <code>{settings.cron}</code>} {settings.cron && settings.time_zone}
      {settings.every_ms && `Every ${exactSpan(settings.every_ms)}`}
      {warning && <Problem text={`Warning: ${warning}`} />}
    </>,
    paused ? <Badge tone="paused" /> : next && <Time at={next} />,
    last_run && <RunLink id={last_run} />,
    <button
      key="verb"
      type="button"
      class="small"
      onClick={() => call.run(() => post(url`v1/schedules/${name}/${paused ? "resume" : "pause"}`))}
    >
      {paused ? "Resume" : "Pause"}
    </button>,
  ];
  return (
    <Card title="Schedules">
      <Loaded live={schedules}>
        {(items) =>
          items.length > 0 ? (
            <Table heads={["Schedule", "Handler", "When", "Next", "Last run", ""]} rows={items.map(row)} />
          ) : (
            <p class="quiet">
              None. Add one with <code>stepwell schedule add</code>.
            </p>
          )
        }
      </Loaded>
      <Problem text={call.problem} />
    </Card>
  );
}

function Relays(): VNode {
  const relays = useLive<List<Relay>>("v1/relays", get, EVERY_MS);
  const row = ({
    name,
    state,
    backlog,
    set_aside,
    latest_set_aside,
    error,
  }: Relay): [string, ...ComponentChildren[]] => [
    name,
    name,
    <Badge key="state" tone={RELAY_STATES[state]}>
      {state === "open" ? "breaker open" : state}
    </Badge>,
    count(backlog, "run"),
    set_aside > 0 ? <Badge tone="failed">{set_aside.toLocaleString("en")}</Badge> : 0,
    error,
    set_aside > 0 && (
      <Action
        label="Redeliver"
        title={`Deliver again what ${name} has set aside?`}
        verb="Deliver again"
        tone="small"
        act={() => post(url`v1/relays/${name}/redeliver`)}
      >
        <ul>
          {latest_set_aside.slice(0, RUNS_SHOWN).map((entry) => (
            <li key={`${entry.namespace}/${entry.run}/${entry.seq}`}>
              Entry {entry.seq} of <code>{entry.run}</code>: {entry.error}
            </li>
          ))}
          {set_aside > RUNS_SHOWN && <li>And {(set_aside - RUNS_SHOWN).toLocaleString("en")} more</li>}
        </ul>
      </Action>
    ),
  ];
  return (
    <Card title="Relays">
      {relays.problem instanceof Refusal && relays.problem.status === 403 ? (
        <p class="quiet">Relays span all namespaces, so only the host’s own token shows them.</p>
      ) : (
        <Loaded live={relays}>
          {({ items }) =>
            items.length > 0 ? (
              <Table heads={["Relay", "State", "Behind with", "Set aside", "Last error", ""]} rows={items.map(row)} />
            ) : (
              <p class="quiet">
                None. They are set in <code>stepwell.toml</code>.
              </p>
            )
          }
        </Loaded>
      )}
    </Card>
  );
}
