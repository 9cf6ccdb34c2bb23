/** How many runs started, ended and failed, and how long they took: over time, and by handler. */

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { Card, RunsLink } from "../parts/basics.tsx";
import { Choice, type Option } from "../parts/fields.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { link } from "../route.ts";
import type { RunFigures, RunHistory } from "../types.ts";
import { figure, span, UNITS } from "../words.ts";
import { Chart } from "./chart.tsx";
import { endedIn, type Scope } from "./ranges.ts";

const ROUND = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();
const ROUND_TIMES = [1, ...UNITS.map(([, size]) => size).reverse()].flatMap((unit, index, units) =>
  ROUND.map((amount) => amount * unit).filter((time) => time < (units[index + 1] ?? Number.POSITIVE_INFINITY)),
);
const PERIOD = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });

interface Measure {
  label: string;
  colour: string;
  of(figures: RunFigures): number | null;
  format(value: number): string;
  /** The search that finds the runs behind it. */
  search(scope: Scope): Record<string, string | undefined>;
}

const STARTED: Measure = {
  label: "Started",
  colour: "blue",
  of: (all) => all.started,
  format: figure,
  search: (scope) => ({ ...scope }),
};
const ENDED: Measure = {
  label: "Ended",
  colour: "edge",
  of: ({ completed, failed, cancelled }) => completed + failed + cancelled,
  format: figure,
  search: endedIn,
};
const FAILED: Measure = {
  label: "Failed",
  colour: "red",
  of: (all) => all.failed,
  format: figure,
  search: (scope) => ({ status: "failed", ...endedIn(scope) }),
};
const MEDIAN: Measure = {
  label: "Median",
  colour: "accent",
  of: (all) => all.median_ms,
  format: span,
  search: endedIn,
};
const SLOW: Measure = {
  label: "95th percentile",
  colour: "violet",
  of: (all) => all.p95_ms,
  format: span,
  search: endedIn,
};
const MEASURES = [STARTED, ENDED, FAILED, MEDIAN, SLOW];

function linked({ of, format, search }: Measure, figures: RunFigures, scope: Scope): ComponentChildren {
  const value = of(figures);
  if (value === null) return "–";
  return (
    <RunsLink amount={format === figure ? value : undefined} to={search(scope)}>
      {format(value)}
    </RunsLink>
  );
}

export function OverTime({ history, handler }: { history: RunHistory; handler: string }): VNode {
  const { since, period_ms: periodMs, periods, total } = history;
  const [chosen, choose] = useState(0);
  const starts = periods.map((_, index) => Date.parse(since) + index * periodMs);
  const period = periods[starts.indexOf(chosen)];
  const at = (time: number): string => new Date(time).toISOString();
  const scope = period ? { handler, since: at(chosen), until: at(chosen + periodMs) } : { handler, since };
  const nameOf = (start: number): string => PERIOD.formatRange(start, start + periodMs);
  const shared = { starts, periodMs, nameOf, onChoose: choose };
  const series = ({ label, colour, of }: Measure, side?: -1 | 1) => ({ label, colour, side, values: periods.map(of) });
  const whole: Option = [0, `All since ${PERIOD.format(Date.parse(since))}`];
  return (
    <Card title="Over time">
      <div class="figures">
        <Choice
          label="Period"
          value={period ? chosen : 0}
          options={[whole, ...starts.map((start): Option => [start, nameOf(start)]).reverse()]}
          onChoose={(start) => choose(Number(start))}
        />
        {MEASURES.map((measure) => (
          <div key={measure.label}>
            <span class="quiet fine">{measure.label}</span>
            <strong>{linked(measure, period ?? total, scope)}</strong>
          </div>
        ))}
      </div>
      <div class="charts">
        <div>
          <h3>Runs</h3>
          <Chart
            label="Runs that started, ended and failed in each period"
            series={[series(STARTED, -1), series(ENDED, 1), series(FAILED, 1)]}
            steps={ROUND}
            format={figure}
            {...shared}
          />
        </div>
        <div>
          <h3>Duration, from creation to end</h3>
          <Chart
            label="The duration of the runs that ended in each period"
            series={[series(MEDIAN), series(SLOW)]}
            steps={ROUND_TIMES}
            format={span}
            {...shared}
          />
        </div>
      </div>
      <p class="quiet fine">Choose a period, here or in a chart, and then a figure to see its runs.</p>
    </Card>
  );
}

export function ByHandler({
  history: { since, handlers },
  query,
}: {
  history: RunHistory;
  query: URLSearchParams;
}): VNode {
  const rows = Object.entries(handlers).sort(([, left], [, right]) => right.started - left.started);
  const barsOf = (measure: Measure): Column<(typeof rows)[number]> => {
    // Counts share one scale, and durations another, so that the bars of a row can be compared.
    const alike = MEASURES.filter(({ format }) => format === measure.format);
    const most = Math.max(1, ...rows.flatMap(([, figures]) => alike.map(({ of }) => of(figures) ?? 0)));
    const cell = ([handler, figures]: (typeof rows)[number]): VNode => (
      <>
        {linked(measure, figures, { handler, since })}
        <span
          class="share"
          style={{ width: `${(100 * (measure.of(figures) ?? 0)) / most}%`, background: `var(--${measure.colour})` }}
        />
      </>
    );
    return [measure.label, 1, cell];
  };
  const name = ([handler]: (typeof rows)[number]): VNode => (
    <a href={link("overview", query, { handler })}>{handler}</a>
  );
  return (
    <Card title="By handler">
      <Table
        items={rows}
        keyOf={([handler]) => handler}
        columns={[["Handler", 1, name], ...MEASURES.map(barsOf)]}
        gone="out of range now"
      >
        <p class="quiet">No run started or ended in this range.</p>
      </Table>
    </Card>
  );
}
