/** A run's journal, entry by entry, its logs and its mailbox. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { get, url } from "../api.ts";
import type { Json } from "../json.ts";
import { useLive } from "../live.ts";
import { Badge, Card, Loaded, Table, Time } from "../parts/basics.tsx";
import { JsonView } from "../parts/json.tsx";
import { Rows } from "../parts/rows.tsx";
import { queryOf } from "../route.ts";
import type { Entry, Event, Failure, List, Run } from "../types.ts";
import { Fork } from "./actions.tsx";
import { captionOf, type Story } from "./story.ts";

const LINES_AT_ONCE = 200;
const EVENTS_AT_ONCE = 20;

function clock(at: string): string {
  return new Date(at).toLocaleTimeString("en-GB");
}

export function FailureView({ failure: { code, message, details, stack } }: { failure: Failure }): VNode {
  return (
    <>
      <p class="problem">
        <code>{code}</code> {message}
      </p>
      {details !== undefined && <JsonView value={details} />}
      {stack && (
        <details>
          <summary>Stack</summary>
          <pre>{stack}</pre>
        </details>
      )}
    </>
  );
}

export function EntryView({ run, entry }: { run: Run; entry: Entry }): VNode {
  return (
    <div class="entry">
      <JsonView value={entry as unknown as Json} />
      <Fork run={run} from={entry.seq} />
    </div>
  );
}

export function Journal({ run, story }: { run: Run; story: Story }): VNode {
  const [chosen, choose] = useState<Entry | null>(null);
  const row = (entry: Entry): VNode => (
    <button
      type="button"
      class="row journal"
      key={entry.seq}
      aria-pressed={entry === chosen}
      onClick={() => choose(entry === chosen ? null : entry)}
    >
      <span class="quiet">{entry.seq}</span>
      <span class="quiet">{clock(entry.at)}</span>
      <span>{entry.kind}</span>
      <span class="quiet">{captionOf(entry)}</span>
    </button>
  );
  return (
    <Card
      title="Journal"
      aside={
        <span class="quiet">
          Choose one of {run.last_seq.toLocaleString("en")} entries to read it, or to fork from it
        </span>
      }
    >
      <Rows items={story.entries}>{row}</Rows>
      {chosen && (
        <div class="details">
          <EntryView key={chosen.seq} run={run} entry={chosen} />
        </div>
      )}
    </Card>
  );
}

export function Logs({ story: { logs } }: { story: Story }): VNode | null {
  const [most, setMost] = useState(LINES_AT_ONCE);
  const earlier = logs.length > most && (
    <button type="button" class="small" onClick={() => setMost(4 * most)}>
      Show earlier lines
    </button>
  );
  return logs.length === 0 ? null : (
    <Card title="Logs" aside={earlier}>
      <div class="tail">
        <pre>
          {logs.slice(-most).map(({ seq, at, stream, message }) => (
            <div key={seq} class={stream}>
              <span class="quiet">{clock(at)}</span> {message}
            </div>
          ))}
        </pre>
      </div>
    </Card>
  );
}

export function Streamed({ story: { streamed } }: { story: Story }): VNode | null {
  return streamed.size === 0 ? null : (
    <Card title="Streamed output">
      <div class="tail">
        <pre>
          {[...streamed].slice(-5).map(([number, { name, text }]) => (
            <div key={number}>
              <span class="quiet">{name}:</span> {text}
            </div>
          ))}
        </pre>
      </div>
    </Card>
  );
}

export function Mailbox({ run }: { run: Run }): VNode {
  const [cursor, setCursor] = useState<string | null>(null);
  const events = useLive<List<Event>>(
    url`v1/runs/${run.id}/events` + queryOf({ limit: EVENTS_AT_ONCE, cursor }),
    get,
    run.ended_at ? 60_000 : 1500,
  );
  const row = ({ id, type, payload, accepted_at, consumed }: Event): [string, ...(VNode | string)[]] => [
    id,
    type,
    <Badge key="state" tone={consumed ? "completed" : "waiting"}>
      {consumed ? "read" : "unread"}
    </Badge>,
    <Time key="time" at={accepted_at} />,
    <JsonView key="payload" value={payload} />,
  ];
  const next = events.value?.next;
  const pager = (
    <div class="buttons">
      {cursor && (
        <button type="button" class="small" onClick={() => setCursor(null)}>
          First events
        </button>
      )}
      {next && (
        <button type="button" class="small" onClick={() => setCursor(next)}>
          Later events
        </button>
      )}
    </div>
  );
  return (
    <Card title="Mailbox" aside={pager}>
      <Loaded live={events}>
        {({ items }) =>
          items.length > 0 ? (
            <Table heads={["Type", "State", "Accepted", "Payload"]} rows={items.map(row)} />
          ) : (
            <p class="quiet">No events.</p>
          )
        }
      </Loaded>
    </Card>
  );
}
