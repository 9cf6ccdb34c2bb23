/** What needs a person now. Each tile has a fixed size and place, whatever it has to say. */

import type { VNode } from "preact";
import { get } from "../api.ts";
import { type Live, useLive } from "../live.ts";
import { starvation, useQueues } from "../pages/queues.tsx";
import { troubleOf, useRelays } from "../pages/relays.tsx";
import { Line } from "../parts/basics.tsx";
import { link, queryOf } from "../route.ts";
import { may } from "../session.ts";
import type { List, Question, RunCounts } from "../types.ts";
import { count, figure } from "../words.ts";

const EVERY_MS = 5000;
const LINES = 3;
const QUESTIONS_COUNTED = 100;
const BLOCKED = { status: "blocked" };
const FAILED = { status: "failed", retried: "false", ended_since: "24h" };

interface Finding {
  amount: number;
  /** There are more than were counted. */
  isCut?: boolean;
  lines: [text: string, href: string][];
}

export function Attention(): VNode {
  const pace = { everyMs: EVERY_MS, cost: "list" } as const;
  const blocked = useLive<RunCounts>(`v1/run-counts${queryOf(BLOCKED)}`, get, pace);
  const failed = useLive<RunCounts>(`v1/run-counts${queryOf(FAILED)}`, get, pace);
  const questions = useLive<List<Question>>(`v1/inbox?limit=${QUESTIONS_COUNTED}`, get, pace);
  const queues = useQueues(EVERY_MS);
  const relays = useRelays(EVERY_MS);
  return (
    <section class="tiles" aria-label="Needs a person">
      <Tile title="Blocked runs" tone="blocked" href={link("runs", BLOCKED)} live={blocked}>
        {(counts) => byCode(counts, BLOCKED)}
      </Tile>
      <Tile title="Failed in 24 h, not retried" tone="failed" href={link("runs", FAILED)} live={failed}>
        {(counts) => byCode(counts, FAILED)}
      </Tile>
      <Tile title="Open questions" tone="waiting" href={link("inbox")} live={questions}>
        {({ items, next }) => ({
          amount: items.length,
          isCut: next !== null,
          lines: Array.from(
            Map.groupBy(items, ({ handler }) => handler),
            ([handler, asked]) => [`${asked.length}${next ? "+" : ""} from ${handler}`, link("inbox", { handler })],
          ),
        })}
      </Tile>
      <Tile title="Queues with no worker" tone="failed" href={link("queues")} live={queues}>
        {(all) =>
          listing(all.filter(starvation), ({ name, waiting }) => [
            `${name}: ${count(waiting, "task")}`,
            link("runs", { queue: name }),
          ])
        }
      </Tile>
      {may("host") && (
        <Tile title="Relays in trouble" tone="failed" href={link("relays")} live={relays}>
          {(all) => listing(all.filter(troubleOf), (relay) => [`${relay.name}: ${troubleOf(relay)}`, link("relays")])}
        </Tile>
      )}
    </section>
  );
}

function byCode({ total, errors }: RunCounts, search: Record<string, string>): Finding {
  const lines = errors.map(({ code, count }): Finding["lines"][number] => [
    `${figure(count)} × ${code}`,
    link("runs", search, { error_code: code }),
  ]);
  return { amount: total, lines };
}

function listing<T>(items: T[], line: (item: T) => Finding["lines"][number]): Finding {
  return { amount: items.length, lines: items.map(line) };
}

interface TileProps<T> {
  title: string;
  tone: string;
  href: string;
  live: Live<T>;
  children(value: T): Finding;
}

function Tile<T>({ title, tone, href, live, children }: TileProps<T>): VNode {
  const found = live.value === undefined ? undefined : children(live.value);
  const lines = found?.lines ?? [];
  const shown = lines.length > LINES ? lines.slice(0, LINES - 1) : lines;
  return (
    <section class={`card tile ${found?.amount ? tone : "pending"}`} aria-label={title}>
      <a href={href}>
        <h2>{title}</h2>
        <strong>{found ? `${figure(found.amount)}${found.isCut ? "+" : ""}` : "…"}</strong>
      </a>
      {!found && live.problem && <Line>{live.problem.message}</Line>}
      {shown.map(([text, href]) => (
        <a key={text} class="line" href={href} title={text}>
          {text}
        </a>
      ))}
      {shown.length < lines.length && <Line>{`And ${lines.length - shown.length} more`}</Line>}
    </section>
  );
}
