/** The dialogs that act on one run. Each is given the run as the user saw it, and tells the host to expect that. */

import type { VNode } from "preact";
import { get, post, url } from "../api.ts";
import { numberOf, typed } from "../json.ts";
import { useLive } from "../live.ts";
import { Dialog } from "../parts/dialog.tsx";
import { Check, Field, type Fields, JsonField } from "../parts/fields.tsx";
import type { Recorded, Run } from "../types.ts";
import { count } from "../words.ts";
import { isUnderWay, type Operation } from "./operations.ts";
import { standing, state } from "./words.ts";

/** Says what the run has become since the dialog opened, if that is something else. */
export function useChange(seen: Run): string | false {
  const now = useLive<Run>(url`v1/runs/${seen.id}`, get, { everyMs: 700 }).value ?? seen;
  const waits = (run: Run): string => String(run.waiting_on.map(({ operation }) => operation));
  if (now.created_at !== seen.created_at) return "This run has been deleted, and another has its id now.";
  if (now.retried_as !== seen.retried_as) return `Someone has retried it since you opened this, as ${now.retried_as}.`;
  if (now.version !== seen.version) return `Someone has moved it to version ${now.version} since you opened this.`;
  return (
    (standing(now) !== standing(seen) || waits(now) !== waits(seen)) &&
    `The run has moved on since you opened this. ${state(now)}`
  );
}

/** The host records nothing for a verb that comes too late, and a person should hear of that. */
export async function control(
  { id, created_at }: Run,
  verb: string,
  body: object = {},
  status?: string,
): Promise<void> {
  const { recorded } = await post<Recorded>(url`v1/runs/${id}/${verb}`, { ...body, expect: { created_at, status } });
  if (!recorded) throw new Error("Nothing changed: the run has ended, or has been stopped already.");
}

export function SendDialog({ run }: { run: Run }): VNode {
  const wait = run.waiting_on.find(({ kind }) => kind === "event");
  const send = ({ type, payload = "", pinned }: Fields, key: string): Promise<unknown> =>
    post(url`v1/runs/${run.id}/events`, {
      type,
      payload: typed("The payload", payload),
      wait: pinned && type === wait?.type?.trim() ? wait?.operation : undefined,
      idempotency_key: key,
      expect: { created_at: run.created_at },
    });
  const type = (wait ?? run.waiting_on.find(({ kind, type }) => type && kind !== "reply"))?.type ?? "";
  return (
    <Dialog title={`Send an event to ${run.id}`} verb="Send" outdated={useChange(run)} act={send}>
      <Field label="Type" name="type" defaultValue={type} required />
      <JsonField label="Payload" name="payload" />
      {wait && (
        <Check name="pinned" isOn>
          If its type is “{wait.type}”, send it only while the wait “{wait.name}” is open
        </Check>
      )}
    </Dialog>
  );
}

export function overspent({ budget, usage }: Run): string[] {
  return Object.keys(budget).filter((metric) => numberOf(usage[metric]) > numberOf(budget[metric]));
}

export function BudgetDialog({ run }: { run: Run }): VNode {
  const metrics = overspent(run);
  const raise = (fields: Fields): Promise<void> => {
    const budget = Object.fromEntries(metrics.map((metric, index) => [metric, Number(fields[index])]));
    return control(run, "resume", { budget }, run.status);
  };
  return (
    <Dialog title={`Raise the budget of ${run.id}, and resume it`} verb="Resume" outdated={useChange(run)} act={raise}>
      {metrics.map((metric, index) => (
        <Field
          key={metric}
          label={`${metric}, of which it has used ${numberOf(run.usage[metric])}`}
          name={String(index)}
          type="number"
          step="any"
          min={numberOf(run.usage[metric])}
          defaultValue={2 * numberOf(run.usage[metric])}
          required
        />
      ))}
    </Dialog>
  );
}

export function CancelDialog({ run, offspring }: { run: Run; offspring: Operation[] }): VNode {
  const open = offspring.filter(isUnderWay);
  const detached = open.filter(({ isDetached }) => isDetached).length;
  const attached = open.length - detached;
  const isBlocked = run.status === "blocked";
  const cannotCleanUp = isBlocked || run.requested === "cancel";
  // Someone may repair a blocked run meanwhile, and it should then get its clean-up.
  const cancel = ({ reason, force }: Fields): Promise<void> =>
    control(
      run,
      "cancel",
      { reason: reason || null, force: cannotCleanUp || Boolean(force) },
      isBlocked ? "blocked" : undefined,
    );
  return (
    <Dialog
      title={`Cancel ${run.id}?`}
      verb={cannotCleanUp ? "End it at once" : "Cancel the run"}
      isDangerous
      outdated={useChange(run)}
      act={cancel}
    >
      <p>
        {isBlocked && "A blocked run cannot clean up, so it ends at once, and nothing is undone."}
        {cannotCleanUp &&
          !isBlocked &&
          "It is being cancelled already. This ends it at once, and cuts its clean-up short."}
        {!cannotCleanUp && "It gets time to undo its work, and then ends for good."}
        {attached > 0 && ` This also cancels ${count(attached, "open child", "open children")}.`}
        {detached > 0 && ` This does not stop ${count(detached, "detached child", "detached children")}.`}
      </p>
      <Field label="Reason" name="reason" placeholder="For the journal" />
      {!cannotCleanUp && <Check name="force">End it at once, with no clean-up</Check>}
    </Dialog>
  );
}

export function ForkDialog({ run, from }: { run: Run; from: number }): VNode {
  const fork = async ({ id, version }: Fields, key: string): Promise<string> => {
    const request = { from, id: id || key, version: Number(version), expect: { created_at: run.created_at } };
    await post(url`v1/runs/${run.id}/fork`, request).catch((error) => {
      // Only an earlier try can have taken an id that was made up here.
      if (id || error.code !== "run-conflict") throw error;
    });
    return id || key;
  };
  return (
    <Dialog title={`Fork ${run.id} from entry ${from}?`} verb="Fork" act={fork} opensRun>
      <p>
        A new run gets the journal up to this entry. It does every later step again, with its effects. This run is not
        changed.
      </p>
      <Field label="Version" name="version" type="number" min={1} max={1e9} defaultValue={run.version} required />
      <Field label="Id" name="id" placeholder="Made up, if empty" />
    </Dialog>
  );
}
