/** The runs that failed in the overview's range, grouped by the code of their error. */

import type { VNode } from "preact";
import { get } from "../api.ts";
import { useLive } from "../live.ts";
import { Card, Line, Loaded, RunLink, RunsLink } from "../parts/basics.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { queryOf } from "../route.ts";
import type { List, Run, RunCounts, RunHistory } from "../types.ts";
import { count } from "../words.ts";
import { endedIn } from "./ranges.ts";

const CAUSES_SHOWN = 10;

interface Cause {
  code: string;
  runs: number;
  notRetried: number;
  newest?: Run;
}

export function Failures({ history: { since }, handler }: { history: RunHistory; handler: string }): VNode {
  const search = { status: "failed", ...endedIn({ since, handler }) };
  const read = async (_: string, signal: AbortSignal): Promise<{ causes: Cause[]; others: number }> => {
    const all = await get<RunCounts>(`v1/run-counts${queryOf(search)}`, signal);
    const open = await get<RunCounts>(`v1/run-counts${queryOf(search, { retried: "false" })}`, signal);
    const describe = async ({ code, count }: RunCounts["errors"][number]): Promise<Cause> => {
      const { items } = await get<List<Run>>(`v1/runs${queryOf(search, { error_code: code, limit: 1 })}`, signal);
      const notRetried = open.errors.find((error) => error.code === code)?.count ?? 0;
      return { code, runs: count, notRetried, newest: items[0] };
    };
    const causes = await Promise.all(all.errors.slice(0, CAUSES_SHOWN).map(describe));
    return { causes, others: causes.reduce((rest, { runs }) => rest - runs, all.total) };
  };
  const live = useLive(`v1/run-counts${queryOf(search)}`, read, { everyMs: 5000, isCostly: true });
  const columns: Column<Cause>[] = [
    ["Code", 3, ({ code }) => <code>{code}</code>],
    ["Failed", 2, ({ code, runs }) => <RunsLink amount={runs} to={{ ...search, error_code: code }} />],
    [
      "Not retried",
      2,
      ({ code, notRetried }) => <RunsLink amount={notRetried} to={{ ...search, error_code: code, retried: "false" }} />,
    ],
    ["Newest run", 4, ({ newest }) => <Line>{newest && <RunLink id={newest.id} />}</Line>],
    ["Its message", 8, ({ newest }) => <Line>{newest?.error?.message}</Line>],
  ];
  return (
    <Card title="Failures by cause">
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
