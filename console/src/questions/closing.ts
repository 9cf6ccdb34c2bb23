/** Finds out from its run's journal how a question was closed. */

import { useEffect, useState } from "preact/hooks";
import { get, getAll, url } from "../api.ts";
import type { Json } from "../json.ts";
import type { Entry, Question, Run } from "../types.ts";
import { clock } from "../words.ts";

/** A question has just closed when this is asked, so the entries that say how are among the last. */
const ENTRIES_READ = 200;

async function howClosed({ run, run_created_at, wait }: Question, nameOf: Namer): Promise<string | undefined> {
  const signal = AbortSignal.timeout(15_000);
  const { created_at, last_seq, ended_at } = await get<Run>(url`v1/runs/${run}`, signal);
  if (created_at !== run_created_at) return "The run has been deleted.";
  const entries = await getAll<Entry>(
    url`v1/runs/${run}/journal?after=${Math.max(0, last_seq - ENTRIES_READ)}`,
    signal,
  );
  const end = entries.findLast(({ operation }) => operation === wait);
  const answer =
    entries.find(({ seq }) => String(seq) === end?.events?.[0]?.id) ??
    entries.find((entry) => entry.kind === "event.received" && entry.wait === wait);
  if (answer)
    return `${answer.by ?? answer.sender ?? "Someone"} answered ${nameOf(answer.payload ?? null)} at ${clock(answer.at)}.`;
  if (end?.kind === "wait.elapsed") return "Its time ran out.";
  return ended_at ? "The run has ended." : undefined;
}

type Namer = (payload: Json) => string;

/** Until the journal has said more, or if it cannot, the words cover every way in which a question closes. */
export function useClosing(question: Question, isWanted: boolean, nameOf: Namer): string {
  const [words, setWords] = useState<string>();
  useEffect(() => {
    if (isWanted) howClosed(question, nameOf).then(setWords, () => setWords(undefined));
  }, [isWanted]);
  return words ?? "It has been answered, or its time ran out, or the run has moved on.";
}
