/** One page of a search. Its rows stay where they are and show what becomes of their runs, until the user asks anew. */

import type { ComponentChildren, VNode } from "preact";
import { get } from "../api.ts";
import { useLive } from "../live.ts";
import { Badge, Line, Loaded, RunLink, Time } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { Labels, Pager, withoutCursor } from "../parts/filters.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { queryOf } from "../route.ts";
import { state } from "../run/words.ts";
import type { Run, RunCounts } from "../types.ts";
import { clock, count, figure } from "../words.ts";
import { keyOf, PAGE_RUNS, readPage, type Shown } from "./page.ts";

interface Props {
  search: URLSearchParams;
  onRenew(): void;
  /** What to show if there is no run. */
  children: ComponentChildren;
}

export function RunList({ search, onRenew, children }: Props): VNode {
  const page = useLive<Shown>("v1/runs", (_, signal, last) => readPage(search, signal, last));
  const counts = useLive<RunCounts>(`v1/run-counts${queryOf(withoutCursor(search))}`, get, { cost: "count" });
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
      {({ items, next, newer, hasChanged }) =>
        items.length === 0 && !hasChanged ? (
          children
        ) : (
          <>
            <div class="summary">
              <Line>{`${figure(items.length)} shown, ${hasChanged ? "as first listed" : "newest first"} · ${total ?? "counting…"}`}</Line>
              <Button tone="small" isOff={!hasChanged} onPress={onRenew}>
                {newer === 0 ? "Refresh the list" : `Show ${newer}${newer === PAGE_RUNS ? "+" : ""} new`}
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
