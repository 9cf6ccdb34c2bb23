import type { VNode } from "preact";
import { get } from "../api.ts";
import { useLive } from "../live.ts";
import { Heading, Loaded, Pager, RunLink, Time } from "../parts/basics.tsx";
import { Answer, useOutcome } from "../parts/question.tsx";
import { queryOf } from "../route.ts";
import type { List, Question } from "../types.ts";

export function Inbox({ query }: { query: URLSearchParams }): VNode {
  const filters = Object.fromEntries(["handler", "type", "run", "cursor"].map((name) => [name, query.get(name)]));
  const [questions, [outcome, onOutcome]] = [useLive<List<Question>>(`v1/inbox${queryOf(filters)}`, get), useOutcome()];
  return (
    <div class="inbox">
      <Heading title="Inbox" />
      <Loaded live={questions}>
        {({ items, next }) => (
          <>
            {items.map((question) => (
              <article class="card" key={`${question.wait} ${question.run}`}>
                <p class="quiet">
                  {question.handler} · <RunLink id={question.run} />
                  {question.deadline && (
                    <>
                      {" "}
                      · closes <Time at={question.deadline} />
                    </>
                  )}
                </p>
                <Answer question={question} onOutcome={onOutcome} />
              </article>
            ))}
            {items.length === 0 && (
              <p class="empty">{next ? "All on this page are answered." : "Nothing is waiting for an answer."}</p>
            )}
            <Pager page="inbox" query={query} next={next} />
          </>
        )}
      </Loaded>
      {outcome}
    </div>
  );
}
