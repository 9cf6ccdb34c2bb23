import type { VNode } from "preact";
import { get, reread } from "../api.ts";
import { useHandlers } from "../handlers/current.ts";
import { useLive } from "../live.ts";
import { Attention } from "../overview/attention.tsx";
import { Failures } from "../overview/failures.tsx";
import { ByHandler, OverTime } from "../overview/history.tsx";
import { RANGES, startOf } from "../overview/ranges.ts";
import { Heading, Loaded, Problem } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { Choice, optionsOf } from "../parts/fields.tsx";
import { unknownFilter } from "../parts/filters.tsx";
import { Welcome } from "../parts/welcome.tsx";
import { link, queryOf } from "../route.ts";
import type { RunHistory } from "../types.ts";
import { clock } from "../words.ts";

export function Overview({ query }: { query: URLSearchParams }): VNode {
  const handler = query.get("handler") ?? "";
  const range = RANGES.find(({ name }) => name === (query.get("range") || "24h"));
  const problem = range
    ? unknownFilter(query, ["handler", "range"])
    : "There is no such range. Choose one of the list.";
  const handlers = useHandlers().value?.map((version) => version.handler);
  const path = range && !problem ? `v1/run-history${queryOf({ handler, period_ms: range.periodMs })}` : null;
  const history = useLive<RunHistory>(path, (path, signal) => get(`${path}&since=${range && startOf(range)}`, signal), {
    everyMs: 5000,
    cost: "count",
  });
  const choose = (name: string) => (value: string) => location.assign(link("overview", query, { [name]: value }));
  const names = optionsOf([...(handlers ?? []), handler].filter(Boolean));
  return (
    <>
      <Heading title="Overview" />
      <Attention />
      {handlers?.length === 0 ? (
        <Welcome />
      ) : (
        <>
          <div class="scope">
            <Choice
              label="Range"
              value={range?.name ?? ""}
              options={RANGES.map(({ name, label }) => [name, label])}
              onChoose={choose("range")}
            />
            <Choice label="Handler" value={handler} options={[["", "All"], ...names]} onChoose={choose("handler")} />
            <span class="quiet">{history.readAt && `Counted at ${clock(history.readAt)}`}</span>
            <Button onPress={reread}>Count again</Button>
          </div>
          <Problem text={problem} />
          {path && (
            <Loaded key={path} live={history}>
              {(history) => (
                <>
                  <OverTime history={history} handler={handler} />
                  <Failures history={history} handler={handler} />
                  <ByHandler history={history} query={query} />
                </>
              )}
            </Loaded>
          )}
        </>
      )}
    </>
  );
}
