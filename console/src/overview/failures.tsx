/** The runs that failed in the overview's range, grouped by the code of their error. */

import type { VNode } from "preact";
import { get } from "../api.ts";
import { useLive } from "../live.ts";
import { Card, Line, Loaded, RunLink, RunsLink } from "../parts/basics.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { queryOf } from "../route.ts";
import type { List, Run, RunCounts, RunHistory } from "../types.ts";
import { clock, count } from "../words.ts";
import { endedIn } from "./ranges.ts";

const CAUSES_SHOWN = 10;

interface Cause {
  code: string;
  runs: number;
  notRetried: number;
  newest?: Run;
  /** The search that these figures were counted with. */
  to: Record<string, string | undefined>;
}

export function Failures({ history: { since }, handler }: { history: RunHistory; handler: string }): VNode {
  const search = { status: "failed", ...endedIn({ since, handler }) };
  const read = async (_: string, signal: AbortSignal): Promise<{ causes: Cause[]; others: number }> => {
    const all = await get<RunCounts>(`v1/run-counts${queryOf(search)}`, signal);
    const open = await get<RunCounts>(`v1/run-counts${queryOf(search, { retried: "false" })}`, signal);
    const describe = async ({ code, count }: RunCounts["errors"][number]): Promise<Cause> => {
      const { items } = await get<List<Run>>(`v1/runs${queryOf(search, { error_code: code, limit: 1 })}`, signal);
      const notRetried = open.errors.find((error) => error.code === code)?.count ?? 0;
      return { code, runs: count, notRetried, newest: items[0], to: { ...search, error_code: code } };
    };
    const causes = await Promise.all(all.errors.slice(0, CAUSES_SHOWN).map(describe));
    return { causes, others: causes.reduce((rest, { runs }) => rest - runs, all.total) };
  };
  // The path leaves the start of the range out, so that the table stays while that moves on.
  const live = useLive("v1/run-counts", read, { everyMs: 5000, cost: "count" });
  const columns: Column<Cause>[] = [
    ["Code", 3, ({ code }) => <code>{code}</code>],
    ["Failed", 2, ({ to, runs }) => <RunsLink amount={runs} to={to} />],
    ["Not retried", 2, ({ to, notRetried }) => <RunsLink amount={notRetried} to={{ ...to, retried: "false" }} />],
    ["Newest run", 4, ({ newest }) => <Line>{newest && <RunLink id={newest.id} />}</Line>],
    ["Its message", 8, ({ newest }) => <Line>{newest?.error?.message}</Line>],
  ];
  return (
    <Card
      title="Failures by cause"
      aside={<span class="quiet">{live.readAt && `Counted at ${clock(live.readAt)}`}</span>}
    >
      <Loaded live={live}>
        {({ causes, others }) => (
          <>
            <Table items={causes} keyOf={({ code }) => code} columns={columns} gone="no longer a leading cause">
              <p class="quiet">No run failed in this range.</p>
            </Table>
            {others > 0 && (
              <p class="quiet">
                Other causes have {count(others, "run")}. <RunsLink to={search}>List all failed runs.</RunsLink>
              </p>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
