/** Reads a run's journal as one stream, and picks it up again where it broke off. */

import { EventSourceParserStream } from "eventsource-parser/stream";
import { useEffect, useMemo, useState } from "preact/hooks";
import { isShown, open, url } from "../api.ts";
import { parse } from "../json.ts";
import { pause } from "../live.ts";
import { useSignal } from "../signal.ts";
import type { Run } from "../types.ts";
import { Story } from "./story.ts";

/** Of a longer journal, only the end is read. */
const MOST_ENTRIES = 100_000;
const REDRAW_MS = 80;
const RETRY_MS = 1000;

export function useStory({ id, last_seq }: Run): Story {
  const [story, [, setDrawn]] = [useMemo(() => new Story(), [id]), useState(0)];
  // A browser has six connections to a host, so a tab that nobody looks at holds none.
  const shown = useSignal(isShown);
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const redraw = (): void => {
      timer = undefined;
      setDrawn((drawn) => drawn + 1);
    };
    /** Gives false once the run has ended and all is read. */
    const read = async (): Promise<boolean> => {
      const after = story.lastEventId ?? Math.max(0, last_seq - MOST_ENTRIES);
      const reply = await open(url`v1/runs/${id}/journal?after=${after}`, {
        headers: { accept: "text/event-stream" },
        signal: stop.signal,
      });
      if (reply.status === 204 || !reply.body) return false;
      const events = reply.body
        .pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream())
        .getReader();
      for (let next = await events.read(); !next.done && !stop.signal.aborted; next = await events.read()) {
        if (next.value.event === "chunk") story.addChunk(parse(next.value.data));
        else story.add(parse(next.value.data));
        story.lastEventId = next.value.id ?? story.lastEventId;
        if (timer === undefined) timer = setTimeout(redraw, REDRAW_MS);
      }
      redraw();
      return true;
    };
    const follow = async (): Promise<void> => {
      while (shown && !stop.signal.aborted && (await read().catch(() => true))) await pause(RETRY_MS);
    };
    void follow();
    return () => stop.abort();
  }, [story, shown]);
  return story;
}
