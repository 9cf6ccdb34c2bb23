/** One page of a search. Its rows stay where they are and show what becomes of their runs, until the user asks anew. */

import type { ComponentChildren, VNode } from "preact";
import { find, get, url } from "../api.ts";
import { useLive } from "../live.ts";
import { Badge, Line, Loaded, RunLink, Time } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { Labels, Pager, withoutCursor } from "../parts/filters.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { queryOf } from "../route.ts";
import { state } from "../run/words.ts";
import type { List, Run, RunCounts } from "../types.ts";
import { clock, count, figure } from "../words.ts";

const PAGE_RUNS = 50;

interface Shown extends List<Run> {
  /** How many runs the page would have now that it does not show. */
  unseen: number;
  /** The shown runs that the page would no longer have. */
  left: Set<string>;
}

function keyOf({ id, created_at }: Run): string {
  return `${created_at} ${id}`;
}

async function readPage(path: string, signal: AbortSignal, last?: Shown): Promise<Shown> {
  const page = await get<List<Run>>(path, signal);
  if (!last || last.items.length + last.left.size === 0) return { ...page, unseen: 0, left: new Set() };
  const unseen = new Map(page.items.map((run) => [keyOf(run), run]));
  const left = new Set([...last.left].filter((key) => !unseen.has(key)));
  const items: Run[] = [];
  for (const run of last.items) {
    const key = keyOf(run);
    // An ended run is looked up only once, to see whether it was retried or deleted.
    const known = unseen.get(key) ?? (run.ended_at && left.has(key) ? run : null);
    const now = known ?? (await find<Run>(url`v1/runs/${run.id}`, signal));
    if (now && keyOf(now) === key) items.push(now);
    if (!unseen.delete(key)) left.add(key);
  }
  return { items, next: last.next, unseen: unseen.size, left };
}

interface Props {
  search: URLSearchParams;
  onRenew(): void;
  /** What to show if there is no run. */
  children: ComponentChildren;
}

export function RunList({ search, onRenew, children }: Props): VNode {
  const page = useLive(`v1/runs${queryOf(search, { limit: PAGE_RUNS })}`, readPage);
  const counts = useLive<RunCounts>(`v1/run-counts${queryOf(withoutCursor(search))}`, get, { isCostly: true });
  const columns: Column<Run>[] = [
    ["Run", 24, ({ id }) => <RunLink id={id} />],
    ["Status", 9, ({ status }) => <Badge tone={status} />],
    ["Handler", 13, ({ handler, version }) => <Line>{`${handler} v${version}`}</Line>],
    ["Started", 9, ({ created_at }) => <Time at={created_at} />],
    [
      "Labels",
      15,
      ({ labels }) => (
        <Line>
          <Labels labels={labels} query={search} />
        </Line>
      ),
    ],
    ["Now", 30, (run) => <Line>{state(run)}</Line>],
  ];
  const total = counts.value && `${count(counts.value.total, "run")} in all at ${clock(counts.readAt ?? 0)}`;
  return (
    <Loaded live={page}>
      {({ items, next, unseen, left }) =>
        items.length + left.size === 0 ? (
          children
        ) : (
          <>
            <div class="summary">
              <Line>{`${figure(items.length)} shown, newest first · ${total ?? "counting…"}`}</Line>
              <Button tone="small" isOff={unseen + left.size === 0} onPress={onRenew}>
                {unseen === 0 ? "Refresh the list" : `Show ${unseen}${unseen === PAGE_RUNS ? "+" : ""} new`}
              </Button>
            </div>
            <div class="card runs">
              <Table items={items} keyOf={keyOf} columns={columns} gone="deleted" />
            </div>
            <Pager page="runs" query={search} next={next} />
          </>
        )
      }
    </Loaded>
  );
}
