/** A run's entries, one by one. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Json } from "../json.ts";
import { Card, RunLink } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { openDialog } from "../parts/dialog.tsx";
import { JsonView } from "../parts/json.tsx";
import { Rows } from "../parts/rows.tsx";
import { may } from "../session.ts";
import type { Entry, Run } from "../types.ts";
import { count, dateAndTime, figure } from "../words.ts";
import { ForkDialog } from "./dialogs.tsx";
import type { Story } from "./story.ts";

/** The few words beside an entry's kind. */
function captionOf(entry: Entry): string {
  const { kind, name, key, value, type, error, attempt = 1 } = entry;
  if (kind === "state.set") return value === undefined ? `${key} removed` : `${key} set`;
  if (kind === "label.set") return value === undefined ? `${name} removed` : `${name} = ${value}`;
  if (kind === "ask.answered" && error) return `${type} ${entry.dropped ? "dropped" : `refused (${error.code})`}`;
  const after = (words: string, value: string | number | undefined): string | undefined =>
    value === undefined ? undefined : `${words} ${value}`;
  const parts = [
    name ?? entry.topic ?? entry.message ?? entry.verb ?? entry.metric ?? entry.stage,
    type !== name && (name ? after("type", type) : type),
    entry.ask && "an ask",
    attempt > 1 && `attempt ${attempt}`,
    after(kind.endsWith(".sent") ? "to" : "run", entry.run),
    after("from", entry.source ?? entry.sender),
    after("to version", entry.to),
    after("queue", entry.queue),
    after("worker", entry.worker),
    after("throttle", entry.throttle),
    after("by", entry.by),
    entry.reason,
    error && `${error.code}: ${error.message}`,
  ];
  return parts.filter(Boolean).join(", ");
}

export function EntryView({ run, entry }: { run: Run; entry: Entry }): VNode {
  const related = entry.run ?? entry.source ?? entry.sender;
  return (
    <div class="details">
      <h3>
        Entry {entry.seq} <span class="quiet">{dateAndTime(entry.at)}</span> {related && <RunLink id={related} />}
      </h3>
      <JsonView value={entry as unknown as Json} />
      {may("operate") && (
        <Button tone="small" onPress={() => openDialog(<ForkDialog run={run} from={entry.seq} />)}>
          Fork from here
        </Button>
      )}
    </div>
  );
}

export function Entries({ run, entries }: { run: Run; entries: Entry[] }): VNode {
  const [chosen, choose] = useState<Entry>();
  return (
    <>
      <Rows<Entry> items={entries} layout="journal" chosen={chosen} onChoose={choose}>
        {(entry) => (
          <>
            <span class="quiet">{entry.seq}</span>
            <span class="quiet">{dateAndTime(entry.at)}</span>
            <span>{entry.kind}</span>
            <span class={entry.error ? "erred" : "quiet"}>{captionOf(entry)}</span>
          </>
        )}
      </Rows>
      {chosen && <EntryView key={chosen.seq} run={run} entry={chosen} />}
    </>
  );
}

/** For each card that is made from the entries. */
export function CutNote({ story }: { story: Story }): VNode | null {
  return story.firstSeq > 1 ? (
    <p class="quiet">
      This starts at entry {figure(story.firstSeq)}. Earlier entries have expired, or are too many to show.
    </p>
  ) : null;
}

export function Journal({ run, story }: { run: Run; story: Story }): VNode {
  return (
    <Card title="Journal" aside={<span class="quiet">{count(run.last_seq, "entry", "entries")}</span>}>
      <CutNote story={story} />
      <Entries run={run} entries={story.entries} />
    </Card>
  );
}
