/** Reads a run's journal as one stream, and picks it up again where it broke off. */

import { createParser, type EventSourceMessage } from "eventsource-parser";
import { useEffect, useState } from "preact/hooks";
import { checkType, NO_ANSWER, open, url } from "../api.ts";
import { parse } from "../json.ts";
import { isShown, pause, report } from "../live.ts";
import { Outage, Refusal } from "../refusals.ts";
import { useSignal } from "../signal.ts";
import type { Entry, Run } from "../types.ts";
import { Story } from "./story.ts";

/** Of a longer journal, only the end is read. */
const MOST_ENTRIES = 100_000;
const REDRAW_MS = 80;
const RETRY_MS = 1000;
/** The host sends a comment every 10 s, so a stream that is silent for this long is dead. */
const SILENCE_MS = 25_000;

function take(story: Story, { event, data, id }: EventSourceMessage): void {
  story.lastEventId = id ?? story.lastEventId;
  if (event === "chunk") {
    story.addChunk(parse(data));
    return;
  }
  const entry = parse<Entry>(data);
  story.add(entry);
  if (data.includes("$blob")) story.addBlobs(entry);
}

/** Gives false once the run has ended and all is read. */
async function read({ id, last_seq }: Run, story: Story, stop: AbortSignal, onNews: () => void): Promise<boolean> {
  const silence = new AbortController();
  let timer = 0;
  const noteLife = (): void => {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), SILENCE_MS);
  };
  noteLife();
  const after = story.lastEventId ?? Math.max(0, last_seq - MOST_ENTRIES);
  const reply = await open(url`v1/runs/${id}/journal?after=${after}`, {
    headers: { accept: "text/event-stream" },
    signal: AbortSignal.any([stop, silence.signal]),
  });
  if (reply.status !== 204) checkType(reply, "text/event-stream");
  report(story);
  if (reply.status === 204 || !reply.body) return false;
  const parser = createParser({ onEvent: (event) => take(story, event) });
  const pieces = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let next = await pieces.read(); !next.done && !stop.aborted; next = await pieces.read()) {
    parser.feed(next.value);
    noteLife();
    onNews();
  }
  return true;
}

export function useStory(run: Run): Story {
  const [story, setStory] = useState(() => new Story());
  // A run may go on for ever, and its page may stay open.
  if (story.entries.length > 2 * MOST_ENTRIES) setStory(new Story());
  const [, setDrawn] = useState({});
  // A browser has six connections to a host, so a tab that nobody looks at holds none.
  const shown = useSignal(isShown);
  useEffect(() => {
    const stop = new AbortController();
    let isDue = false;
    const redrawSoon = async (): Promise<void> => {
      if (isDue) return;
      isDue = true;
      await pause(REDRAW_MS);
      isDue = false;
      setDrawn({});
    };
    const complain = (error: Error): true => {
      const problem = error instanceof Refusal || error instanceof Outage ? error : new Outage(NO_ANSWER);
      if (!stop.signal.aborted) report(story, { problem });
      return true;
    };
    const follow = async (): Promise<void> => {
      while (shown && !stop.signal.aborted && (await read(run, story, stop.signal, redrawSoon).catch(complain)))
        await pause(RETRY_MS);
    };
    void follow();
    return () => {
      stop.abort();
      report(story);
    };
  }, [story, shown]);
  return story;
}
