/** Reads a run's output through links, and picks it up again where it broke off. */

import { createParser, type EventSourceMessage } from "eventsource-parser";
import { breathe, type Connection } from "./connection.ts";
import { StepwellError } from "./errors.ts";
import { decode } from "./json.ts";
import type { Link, LinkUpdate } from "./types.ts";

const ENDED = ["completed", "failed", "cancelled"];

export async function* follow(
  connection: Connection,
  createLink: () => Promise<Link>,
  signal: AbortSignal | undefined,
): AsyncGenerator<LinkUpdate> {
  let link: { path: string; hasWorked: boolean } | undefined;
  let lastId = "";
  let lastStatus = "";
  let retry = connection.patience(signal);
  for (;;) {
    // The link has the host's public address, which this program may be unable to reach.
    link ??= { path: `../links/${(await createLink()).url.split("/").at(-1)}`, hasWorked: false };
    const events: EventSourceMessage[] = [];
    const parser = createParser({ onEvent: (event) => events.push(event) });
    const headers: Record<string, string> = lastId ? { "last-event-id": lastId } : {};
    let hasHeard = false;
    try {
      for await (const text of connection.read(link.path, { accept: "text/event-stream", headers, signal })) {
        parser.feed(text);
        for (const { id, data } of events.splice(0)) {
          hasHeard = true;
          link.hasWorked = true;
          retry = connection.patience(signal);
          lastId = id ?? lastId;
          const event = decode<LinkUpdate>(data);
          // Each connection tells the status, even if that has not changed.
          if (data === lastStatus) continue;
          if (event.kind === "status") lastStatus = data;
          yield event;
          if (event.kind === "status" && ENDED.includes(event.status)) return;
        }
      }
      if (!hasHeard) throw new StepwellError("unreachable", "the host closed the stream; check that it is running");
      await breathe();
    } catch (error) {
      if (error instanceof StepwellError && error.code === "expired") {
        // Links that expire before their first use must not be renewed for ever.
        if (!link.hasWorked) await retry(new StepwellError(error.code, error.message));
        link = undefined;
      } else await retry(error);
    }
  }
}
