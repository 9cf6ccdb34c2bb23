import type { VNode } from "preact";
import { Heading, Loaded, Problem } from "../parts/basics.tsx";
import { Chips, Pager, unknownFilter, withoutCursor } from "../parts/filters.tsx";
import { Questions, useQuestions } from "../questions/list.tsx";
import { merge } from "../route.ts";

const PAGE_QUESTIONS = 50;

export function Inbox({ query }: { query: URLSearchParams }): VNode {
  const problem = unknownFilter(query, ["handler", "type", "run"]);
  return (
    <div class="inbox">
      <Heading title="Inbox" />
      {withoutCursor(query).size > 0 && <Chips page="inbox" query={query} />}
      {problem ? <Problem text={problem} /> : <Page key={String(query)} query={query} />}
    </div>
  );
}

function Page({ query }: { query: URLSearchParams }): VNode {
  const nothing = query.size > 0 ? "No open question matches." : "Nothing is waiting for an answer.";
  return (
    <Loaded live={useQuestions(merge(query, { limit: PAGE_QUESTIONS }))}>
      {({ items, next }) => (
        <>
          <Questions items={items}>
            <p class="empty">{next ? "All on this page are answered." : nothing}</p>
          </Questions>
          {next && <p class="quiet">More questions follow on the next page.</p>}
          <Pager page="inbox" query={query} next={next} />
        </>
      )}
    </Loaded>
  );
}
