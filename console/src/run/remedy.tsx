/** What gets a failed, blocked or paused run going again, in words and as a button. */

import type { ComponentChildren, VNode } from "preact";
import { useRef } from "preact/hooks";
import { getAll, post, url } from "../api.ts";
import { sinceOpened, useCurrentVersion } from "../handlers/current.ts";
import { useLive } from "../live.ts";
import { RunLink } from "../parts/basics.tsx";
import { Button, type Call } from "../parts/button.tsx";
import { Dialog, openDialog } from "../parts/dialog.tsx";
import { Check, Choice, type Fields, type Option } from "../parts/fields.tsx";
import { ThrottleDialog } from "../parts/throttle.tsx";
import { Refusal } from "../refusals.ts";
import { may } from "../session.ts";
import type { Run, Throttle } from "../types.ts";
import { resume } from "./actions.tsx";
import { CancelDialog, overspent, useChange } from "./dialogs.tsx";
import type { Operation } from "./operations.ts";
import { repair } from "./repair.ts";
import type { Story } from "./story.ts";

/** The remedies for blocks that need no change of the handler, by their codes. */
const PASSING = new Map([
  ["exhausted", "Mend what made the attempts fail, and try again. The step gets as many attempts as before."],
  ["crash-loop", "The host died each time that it executed this run. Mend the cause, and try again."],
  ["run-limit", "Try again. The handler gets its results, and must then return or continue as new."],
  ["damaged", "Its stored data cannot be read. “stepwell verify” says which, and a backup can restore it."],
  ["too-new", "A newer release wrote its journal. Upgrade the host."],
]);

interface Props {
  run: Run;
  cause: Operation | undefined;
  story: Story;
  call: Call;
}

function remedyOf(
  { run, cause, story, call }: Props,
  throttles?: Throttle[],
): [words: ComponentChildren, ...buttons: [string, () => void][]] | undefined {
  const offspring = story.operations.children;
  const code = run.error?.code ?? "";
  const again: [string, () => void] = ["Try again", () => resume(run, call)];
  if (run.status === "paused") {
    const how = overspent(run).length > 0 ? "Resume it with a higher budget" : "Resume it";
    return [`${how} to go on. It still takes events, and its deadlines keep running.`];
  }
  if (run.retried_as)
    return [
      <>
        It was retried, and <RunLink id={run.retried_as} /> continues it.
      </>,
    ];
  if (run.status === "failed") {
    const words =
      "A retry goes on from the failure, and repeats no finished step. To go further back, fork from an entry.";
    return [words, ["Retry", () => openDialog(<RetryDialog run={run} hasChildren={offspring.length > 0} />)]];
  }
  if (run.status !== "blocked") return undefined;
  const fix: [string, () => void] = ["Repair", () => openDialog(<RepairDialog run={run} />)];
  if (run.requested === "cancel") {
    const end = (): void => openDialog(<CancelDialog run={run} offspring={offspring} />);
    return ["It cannot finish its clean-up unless you deploy a fix and repair it.", fix, ["End it now", end]];
  }
  if (code === "throttle-not-found") {
    if (throttles?.some(({ name }) => name === cause?.throttle))
      return ["The throttle has been set since. Try again.", again];
    const set = (): void => openDialog(<ThrottleDialog name={cause?.throttle} />);
    return ["Nothing is lost. Set the throttle, and try again.", ["Set the throttle", set], again];
  }
  const passing = PASSING.get(code);
  if (passing) return [passing, again];
  const last = story.entries.findLast(({ kind }) => kind === "run.blocked" || kind === "run.upgraded");
  if (last?.kind === "run.upgraded")
    return [`It has moved to version ${run.version} since it was blocked. Try again on that version.`, again];
  return [
    "Nothing is lost. Deploy a fix, and then repair the run, which moves it to that version and resumes it.",
    fix,
  ];
}

export function Remedy(props: Props): VNode | null {
  const lacksThrottle = props.run.error?.code === "throttle-not-found";
  const throttles = useLive<Throttle[]>(lacksThrottle ? "v1/throttles" : null, getAll, { cost: "list" });
  const remedy = remedyOf(props, throttles.value);
  if (!remedy) return null;
  const [words, ...buttons] = remedy;
  return (
    <>
      <p>
        {words}
        {buttons.length > 0 && !may("operate") && " That needs a token with the role “operate”."}
      </p>
      {buttons.length > 0 && may("operate") && (
        <div class="buttons">
          {buttons.map(([label, press], index) => (
            <Button key={label} tone={index === 0 ? "primary" : undefined} onPress={press}>
              {label}
            </Button>
          ))}
        </div>
      )}
    </>
  );
}

/** Gives the first current version that is not the run's own, and keeps to it. It also gives what is current now. */
function useOtherVersion({ handler, version }: Run): [number | undefined, number | undefined] {
  const current = useCurrentVersion(handler);
  const other = useRef<number | undefined>(undefined);
  if (current !== version) other.current ??= current;
  return [other.current, current];
}

function RetryDialog({ run, hasChildren }: { run: Run; hasChildren: boolean }): VNode {
  const [other, current] = useOtherVersion(run);
  const change = useChange(run);
  const retry = async ({ version, children, allow_repeat }: Fields): Promise<string> => {
    const request = {
      version: Number(version),
      latest_version: Boolean(children),
      allow_repeat: Boolean(allow_repeat),
      expect: { created_at: run.created_at },
    };
    return (await post<Run>(url`v1/runs/${run.id}/retry`, request)).id;
  };
  const versions: Option[] = [[run.version, `${run.version}, on which it failed`]];
  if (other) versions.push([other, `${other}, which is current`]);
  const allow = (problem: Error): VNode | false =>
    problem instanceof Refusal &&
    problem.code === "at-most-once" && <Check name="allow_repeat">Allow it to run again</Check>;
  return (
    <Dialog
      title={`Retry ${run.id}?`}
      verb="Retry the run"
      outdated={change || sinceOpened(other, current)}
      opensRun
      act={retry}
      remedy={allow}
    >
      <p>A new run continues this one.{hasChildren && " Failed children that it needs are retried with it."}</p>
      {run.parent && (
        <p>This is a child, and its parent will not hear of the retry. To go on with both, retry the parent.</p>
      )}
      <Choice label="Version" name="version" options={versions} />
      {hasChildren && <Check name="children">Retry those children on the current versions of their handlers</Check>}
    </Dialog>
  );
}

function RepairDialog({ run }: { run: Run }): VNode {
  const [to, current] = useOtherVersion(run);
  const change = useChange(run);
  return (
    <Dialog
      title={`Repair ${run.id}?`}
      verb="Move and resume"
      isOff={!to}
      outdated={change || sinceOpened(to, current)}
      act={() => repair(run, to ?? run.version)}
    >
      <p class="roomy">
        {to && `The run is replayed on version ${to} of ${run.handler}. If that fits, it moves there, and is resumed.`}
        {!to &&
          current &&
          `It is on version ${current}, the current one. Deploy a fix with “stepwell deploy”, and it is offered here.`}
      </p>
    </Dialog>
  );
}
