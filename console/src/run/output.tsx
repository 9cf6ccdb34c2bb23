/** What a run has put out on its way: logs, streamed text and blobs. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Card } from "../parts/basics.tsx";
import { BlobView } from "../parts/blob.tsx";
import { Button } from "../parts/button.tsx";
import { useCut } from "../parts/reasons.tsx";
import { clock, count, dateAndTime, figure } from "../words.ts";
import { CutNote } from "./journal.tsx";
import { STREAMED_CHARACTERS, type Story, type Streamed } from "./story.ts";

const LINES_AT_FIRST = 200;
const STEPS_AT_FIRST = 20;

interface TailProps<T> {
  title: string;
  story: Story;
  items: T[];
  atFirst: number;
  children(item: T): VNode;
}

function Tail<T>({ title, story, items, atFirst, children }: TailProps<T>): VNode | null {
  const [most, setMost] = useState(atFirst);
  const earlier = items.length > most && (
    <Button tone="small" onPress={() => setMost(4 * most)}>
      Show more of the {figure(items.length - most)} earlier ones
    </Button>
  );
  return items.length === 0 ? null : (
    <Card title={title} aside={earlier}>
      <CutNote story={story} />
      <div class="tail">
        <pre>{items.slice(-most).map(children)}</pre>
      </div>
    </Card>
  );
}

export function Logs({ story }: { story: Story }): VNode {
  return (
    <Tail title="Logs" story={story} items={story.logs} atFirst={LINES_AT_FIRST}>
      {({ seq, at, stream, message }) => (
        <div key={seq} class={stream}>
          <span class="quiet" title={dateAndTime(at)}>
            {clock(at)}
          </span>{" "}
          {message}
        </div>
      )}
    </Tail>
  );
}

export function StreamedText({ story }: { story: Story }): VNode {
  const step = ({ operation, name, text, isCut }: Streamed): VNode => {
    const state =
      story.operations.numbered(operation)?.parts.findLast(({ kind }) => kind === "attempt")?.state ?? "open";
    return (
      <div key={operation}>
        <span class="quiet">{name}:</span>{" "}
        {isCut && <span class="host">[only the last {count(STREAMED_CHARACTERS, "character")}] </span>}
        <span>{text}</span>
        {state !== "open" && state !== "done" && <span class="host"> [its attempt did not finish]</span>}
      </div>
    );
  };
  return (
    <Tail title="Streamed output" story={story} items={[...story.streamed.values()]} atFirst={STEPS_AT_FIRST}>
      {step}
    </Tail>
  );
}

export function Blobs({ story }: { story: Story }): VNode | null {
  const [shown, more] = useCut([...story.blobs.values()]);
  return shown.length === 0 ? null : (
    <Card title="Blobs">
      <CutNote story={story} />
      {shown.map(({ blob, entry }) => (
        <div key={blob.$blob}>
          <p>
            {blob.type}, {count(blob.bytes, "byte")} <span class="quiet">from {entry.name ?? entry.kind}</span>
          </p>
          <BlobView blob={blob} />
        </div>
      ))}
      {more}
    </Card>
  );
}
