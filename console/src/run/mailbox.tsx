/** The events and the asks that a run has accepted. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Badge, Card } from "../parts/basics.tsx";
import { Rows } from "../parts/rows.tsx";
import type { Run } from "../types.ts";
import { count, dateAndTime, figure } from "../words.ts";
import { CutNote, EntryView } from "./journal.tsx";
import type { Mail, Story } from "./story.ts";

const PAYLOAD_CHARACTERS = 200;

function standing({ entry, isRead, answer }: Mail): [tone: string, word: string] {
  if (answer?.error) return ["failed", answer.dropped ? "ask dropped" : "ask refused"];
  if (answer) return ["completed", "ask answered"];
  if (entry.ask) return isRead ? ["running", "being answered"] : ["waiting", "ask unread"];
  return isRead ? ["completed", "read"] : ["waiting", "unread"];
}

function cells(mail: Mail): VNode {
  const [tone, word] = standing(mail);
  const { type, at, by, sender, payload = null } = mail.entry;
  const from = sender ?? by;
  return (
    <>
      <span>{type}</span>
      <span class="quiet">{dateAndTime(at)}</span>
      <span>
        <Badge tone={tone}>{word}</Badge>
      </span>
      <span class="quiet">
        {from && `from ${from}: `}
        {JSON.stringify(payload).slice(0, PAYLOAD_CHARACTERS)}
      </span>
    </>
  );
}

export function Mailbox({ run, story }: { run: Run; story: Story }): VNode {
  const [chosen, choose] = useState<Mail>();
  const { mailbox } = story;
  const unread = mailbox.filter(({ isRead, answer }) => !isRead && !answer).length;
  return (
    <Card
      title="Mailbox"
      aside={<span class="quiet">{`${count(mailbox.length, "event")}, ${figure(unread)} unread`}</span>}
    >
      <CutNote story={story} />
      <Rows items={mailbox} layout="mail" chosen={chosen} onChoose={choose}>
        {cells}
      </Rows>
      {[chosen?.entry, chosen?.answer].map((entry) => entry && <EntryView key={entry.seq} run={run} entry={entry} />)}
    </Card>
  );
}
