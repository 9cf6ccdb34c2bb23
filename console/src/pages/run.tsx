import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { get, url } from "../api.ts";
import { type Live, useLive } from "../live.ts";
import { Badge, Card, Heading, Loaded, Problem } from "../parts/basics.tsx";
import { useCall } from "../parts/button.tsx";
import { FailureView, JsonView } from "../parts/json.tsx";
import { Questions, useQuestions } from "../questions/list.tsx";
import { Refusal } from "../refusals.ts";
import { link, queryOf, type Values } from "../route.ts";
import { About, Amounts, Children, PublishedState } from "../run/about.tsx";
import { Actions } from "../run/actions.tsx";
import { useStory } from "../run/follow.ts";
import { Journal } from "../run/journal.tsx";
import { Mailbox } from "../run/mailbox.tsx";
import type { Operation } from "../run/operations.ts";
import { Blobs, Logs, StreamedText } from "../run/output.tsx";
import { StateCard } from "../run/state.tsx";
import { Waterfall } from "../run/waterfall.tsx";
import { standing } from "../run/words.ts";
import type { List, Question, Run } from "../types.ts";

const QUESTIONS_SHOWN = 3;
const CHILDREN_READ = 50;
const BLOCKED_CHILDREN_SHOWN = 3;

async function readRun(path: string, signal: AbortSignal, last?: Run): Promise<Run> {
  const run = await get<Run>(path, signal);
  if (!last || last.created_at === run.created_at) return run;
  throw new Refusal("run-not-found", "This run has been deleted, and another has its id now. Reload to see that one.");
}

export function RunPage({ query }: { query: URLSearchParams }): VNode {
  const id = query.get("id") ?? "";
  const run = useLive(id ? url`v1/runs/${id}` : null, readRun, { everyMs: 700 });
  const questions = useQuestions(id ? { run: id, limit: QUESTIONS_SHOWN } : null);
  const isGone = run.problem instanceof Refusal && run.problem.code === "run-not-found";
  if (id && !isGone) return <Loaded live={run}>{(run) => <Shown key={id} run={run} questions={questions} />}</Loaded>;
  return (
    <>
      <Heading title={id || "Run"} />
      <Problem text={run.problem?.message ?? "This link names no run."} />
    </>
  );
}

function Shown({ run, questions }: { run: Run; questions: Live<List<Question>> }): VNode {
  const story = useStory(run);
  const call = useCall();
  const timeline = useRef<HTMLDivElement>(null);
  const isCaughtUp = (story.entries.at(-1)?.seq ?? 0) >= run.last_seq;
  const cause = isCaughtUp ? story.operations.causeOf(run) : undefined;
  // The page opens at the cause, until the user chooses otherwise.
  const [choice, setChoice] = useState<{ operation?: Operation }>();
  const hasChildren = story.operations.children.length > 0;
  const ofChildren = (more: Values): string | null =>
    hasChildren ? `v1/runs${queryOf({ parent: run.id }, more)}` : null;
  const children = useLive<List<Run>>(ofChildren({ limit: CHILDREN_READ }), get).value;
  const blocked = useLive<List<Run>>(ofChildren({ status: "blocked", limit: BLOCKED_CHILDREN_SHOWN }), get).value;
  const show = (operation: Operation): void => {
    setChoice({ operation });
    timeline.current?.scrollIntoView();
  };
  // The questions come first on the page, so nothing is drawn in their place until they are known.
  if (!questions.value && !questions.problem) return <p class="quiet">Loading…</p>;
  return (
    <>
      <Heading title={run.id} badge={<Badge tone={run.status}>{standing(run)}</Badge>}>
        <Actions run={run} story={story} call={call} />
      </Heading>
      <Questions items={questions.value?.items ?? []} />
      {questions.value?.next && (
        <p>
          It may have further questions. <a href={link("inbox", { run: run.id })}>See all in the inbox.</a>
        </p>
      )}
      <StateCard run={run} story={story} blockedChildren={blocked} cause={cause} call={call} onShow={show} />
      <div class="columns" ref={timeline}>
        <div>
          <Waterfall
            run={run}
            story={story}
            offspring={children?.items ?? []}
            cause={cause}
            chosen={choice ? choice.operation : cause}
            onChoose={(operation) => setChoice({ operation })}
          />
          <StreamedText story={story} />
          <Logs story={story} />
          <Mailbox run={run} story={story} />
          <Journal run={run} story={story} />
        </div>
        <div>
          <About run={run} story={story} />
          <Amounts run={run} />
          {children && <Children run={run} list={children} />}
          {run.error && (
            <Card title="Error">
              <FailureView failure={run.error} />
            </Card>
          )}
          {(run.status === "completed" || run.output !== null) && (
            <Card title="Output">
              <JsonView value={run.output} />
            </Card>
          )}
          <PublishedState run={run} />
          <Blobs story={story} />
          <Card title="Input">
            <JsonView value={run.input} />
          </Card>
        </div>
      </div>
    </>
  );
}
