/** What a run is doing or why it has stopped, with the ways to whatever holds it up. */

import type { VNode } from "preact";
import { Problem, RunLink } from "../parts/basics.tsx";
import { Button, type Call } from "../parts/button.tsx";
import { useCut } from "../parts/reasons.tsx";
import { link } from "../route.ts";
import type { List, Run, Wait } from "../types.ts";
import type { Operation } from "./operations.ts";
import { Remedy } from "./remedy.tsx";
import type { Story } from "./story.ts";
import { state, waitingFor, waitsOf } from "./words.ts";

/** The host lists no more of a run's waits than this. */
const WAITS_LISTED = 100;

interface Props {
  run: Run;
  story: Story;
  blockedChildren: List<Run> | undefined;
  cause: Operation | undefined;
  call: Call;
  onShow(operation: Operation): void;
}

function wayTo({ child, task, throttle }: Wait): VNode | null {
  if (child) return <a href={link("run", { id: child })}>Open the child.</a>;
  if (throttle) return <a href={link("throttles")}>See the throttles.</a>;
  return task ? <a href={link("queues")}>See the queues.</a> : null;
}

export function StateCard({ run, story, blockedChildren, cause, call, onShow }: Props): VNode {
  const waits = run.status === "waiting" ? waitsOf(run) : [];
  const [others, moreWaits] = useCut(waits.slice(1), "other waits");
  const hasStopped = run.status === "failed" || run.status === "blocked";
  const lastFailure = hasStopped ? story.operations.all.findLast(({ state }) => state === "failed") : undefined;
  const lead = cause ?? lastFailure;
  return (
    <section class={`card state ${run.status}`} aria-label="State">
      <p class="lead">
        {state(run)} {waits[0] && wayTo(waits[0])}
      </p>
      {others.map((wait) => (
        <p key={wait.operation} class="quiet">
          {waitingFor(wait)} {wayTo(wait)}
        </p>
      ))}
      {moreWaits}
      {waits.length === WAITS_LISTED && (
        <p class="quiet">These are its first {WAITS_LISTED} waits. The timeline has all.</p>
      )}
      {blockedChildren?.items.map((child) => (
        <p key={child.id} class="problem">
          Its child <RunLink id={child.id} /> is blocked ({child.error?.code}).
        </p>
      ))}
      {blockedChildren?.next && (
        <p>
          More of its children are blocked.{" "}
          <a href={link("runs", { parent: run.id, status: "blocked" })}>List them all.</a>
        </p>
      )}
      {lead && (
        <p>
          {cause ? "The cause is" : "The last operation to fail was"} the {lead.kind} “{lead.name}”
          {lead.run && (
            <>
              , <RunLink id={lead.run} />
            </>
          )}
          .{" "}
          <Button tone="small" onPress={() => onShow(lead)}>
            Show it
          </Button>
        </p>
      )}
      <Remedy run={run} cause={cause} story={story} call={call} />
      <Problem text={call.problem?.message} />
    </section>
  );
}
