/** Shows how many runs a verb would reach, asks, and then shows its progress. */

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { reread } from "../api.ts";
import type { Live } from "../live.ts";
import { Loaded, Problem } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { DialogFrame } from "../parts/dialog.tsx";
import { Check, Choice, Field, fieldsOf } from "../parts/fields.tsx";
import { filterInWords } from "../parts/filters.tsx";
import { Reasons, RunIds } from "../parts/reasons.tsx";
import { namespace } from "../session.ts";
import { count, figure } from "../words.ts";
import { CANCEL, isBehind, Job, type Picked, pick, RESUME, type Verb } from "./bulk.ts";

export function BulkDialog({ verb, search }: { verb: Verb; search: URLSearchParams }): VNode {
  const [picked, setPicked] = useState<Live<Picked[]>>({});
  const [job, setJob] = useState<Job>();
  useEffect(() => {
    const stop = new AbortController();
    pick(verb, search, stop.signal).then(
      (value) => setPicked({ value }),
      (problem) => setPicked({ problem }),
    );
    return () => stop.abort();
  }, []);
  const runs = picked.value ?? [];
  const begin = (event: SubmitEvent): void => setJob(new Job(verb, runs, fieldsOf(event), search));
  const filters = Array.from(search, filterInWords).join(", ");
  const form = (close: () => void): VNode => (
    <form onSubmit={begin}>
      <p>
        This is for the runs that {verb.appliesTo}, {filters ? `among those with ${filters}` : "with no other filter"}.
      </p>
      <Loaded live={picked}>
        {() => (
          <>
            <p>
              <strong>{runs.length === 0 ? "There is no such run." : `That is ${count(runs.length, "run")}.`}</strong>
              {runs.length > 0 && " A run that matches later is left alone."}
            </p>
            <RunIds ids={runs.map(({ id }) => id)} inNewTab />
            {runs.length > 0 && <Options verb={verb} runs={runs} />}
          </>
        )}
      </Loaded>
      <div class="buttons">
        <Button onPress={close}>Close</Button>
        {runs.length > 0 && (
          <Button tone={verb === CANCEL ? "primary danger" : "primary"}>
            {verb.name} {count(runs.length, "run")}
          </Button>
        )}
      </div>
    </form>
  );
  return (
    <DialogFrame title={`${verb.name} runs in “${namespace}”`}>
      {(close) => (job ? <Progress verb={verb} job={job} close={close} /> : form(close))}
    </DialogFrame>
  );
}

function Options({ verb, runs }: { verb: Verb; runs: Picked[] }): VNode | null {
  const children = runs.filter(({ parent }) => parent).length;
  const blocked = runs.filter(({ status }) => status === "blocked").length;
  const currents = new Set(runs.map(({ current }) => current));
  if (verb === CANCEL) {
    return (
      <>
        <p>Each gets time to undo its work, and then ends for good, as do its children that are not detached.</p>
        <Field label="Reason" name="reason" placeholder="For the journal" />
        <Check name="force">
          End them at once, with no clean-up
          {blocked > 0 && `. Without this, ${count(blocked, "blocked run")} will stay`}
        </Check>
      </>
    );
  }
  if (verb === RESUME) {
    const behind = runs.filter(isBehind).length;
    return blocked === 0 ? null : (
      <>
        <p>A blocked run is blocked again at once, unless its cause has been mended.</p>
        {behind > 0 && (
          <Check name="moves">
            First move the blocked runs on other versions ({figure(behind)} of these) to the current one
          </Check>
        )}
      </>
    );
  }
  return (
    <>
      <Choice
        label="Version"
        name="version"
        options={[
          ["own", "The one that each run failed on"],
          [
            "current",
            currents.size === 1 ? `Version ${[...currents]}, which is current` : "Those that are current now",
          ],
        ]}
      />
      <Field label="Runs a second" name="rate" type="number" min={0.1} step="any" placeholder="No limit" />
      <Check name="repeats">
        Allow a step that has only one attempt to run again, although it may have had its effect
      </Check>
      {children > 0 && (
        <Check name="children">
          Allow children ({figure(children)} of these) to retry by themselves, if their parents do not take them along
        </Check>
      )}
    </>
  );
}

function Progress({ verb, job, close }: { verb: Verb; job: Job; close(): void }): VNode {
  const [, setDrawn] = useState({});
  const work = (): Promise<void> => job.work(() => setDrawn({})).then(reread);
  useEffect(() => {
    void work();
    return () => job.stop();
  }, []);
  const isDone = job.settled === job.total;
  const standing = isDone ? "Done" : job.isWorking ? "Working. Closing this stops it" : "Stopped";
  return (
    <div class="stack">
      <progress aria-label="Progress" max={job.total} value={job.settled} />
      <div class="buttons">
        <Button isOff={isDone || job.isWorking} onPress={work}>
          Go on
        </Button>
        <Button isOff={!job.isWorking} onPress={() => job.stop()}>
          Stop
        </Button>
        <Button onPress={close}>Close</Button>
      </div>
      <p role="status">
        {standing}. Of {count(job.total, "run")}, {figure(job.changed)} {verb.done}, {figure(job.unchanged)} unchanged
        and {figure(job.refused.length)} refused.
      </p>
      <Problem text={job.problem?.message} />
      <Reasons runs={job.refused} inNewTab />
    </div>
  );
}
