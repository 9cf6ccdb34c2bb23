import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { find, url } from "../api.ts";
import { useHandlers } from "../handlers/current.ts";
import { useLive } from "../live.ts";
import { Heading, Problem } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { openDialog } from "../parts/dialog.tsx";
import { withoutCursor } from "../parts/filters.tsx";
import { Welcome } from "../parts/welcome.tsx";
import { link } from "../route.ts";
import { CANCEL, RESUME, RETRY } from "../runs/bulk.ts";
import { BulkDialog } from "../runs/bulk-dialog.tsx";
import { SearchForm } from "../runs/form.tsx";
import { RunList } from "../runs/list.tsx";
import { problemWith, searchOf } from "../runs/search.ts";
import { StartDialog } from "../runs/start.tsx";
import { may } from "../session.ts";
import type { Run } from "../types.ts";

export function Runs({ query }: { query: URLSearchParams }): VNode {
  const search = searchOf(query);
  const problem = problemWith(search);
  const [renewals, setRenewals] = useState(0);
  const handlers = useHandlers().value?.map(({ handler }) => handler) ?? [];
  const chosenFirst = handlers.toSorted((left, right) => +search.has("handler", right) - +search.has("handler", left));
  return (
    <>
      <Heading title="Runs">
        {may("operate") &&
          [RETRY, RESUME, CANCEL].map((verb) => (
            <Button
              key={verb.name}
              isOff={!!problem}
              onPress={() => openDialog(<BulkDialog verb={verb} search={withoutCursor(search)} />)}
            >
              {verb.name} these…
            </Button>
          ))}
        {may("send") && (
          <Button
            tone="primary"
            isOff={handlers.length === 0}
            onPress={() => openDialog(<StartDialog handlers={chosenFirst} />)}
          >
            Start a run
          </Button>
        )}
      </Heading>
      <SearchForm search={search} handlers={handlers} />
      {search.has("id_prefix") && <ExactMatch id={search.get("id_prefix") ?? ""} />}
      {problem ? (
        <Problem text={problem} />
      ) : (
        <RunList key={`${renewals} ${search}`} search={search} onRenew={() => setRenewals(renewals + 1)}>
          {search.size > 0 ? <p class="empty">No runs match.</p> : <Welcome />}
        </RunList>
      )}
    </>
  );
}

/** Among many ids that start alike, the one that was typed in full may be on any page. */
function ExactMatch({ id }: { id: string }): VNode {
  // A URL's path cannot hold these two.
  const path = [".", ".."].includes(id) ? null : url`v1/runs/${id}`;
  const run = useLive<Run | null>(path, find, { everyMs: 10_000 }).value;
  return (
    <p class="line quiet">
      {run ? (
        <a href={link("run", { id })}>Open the run with exactly that id</a>
      ) : (
        run === null && "No run has exactly that id."
      )}
    </p>
  );
}
