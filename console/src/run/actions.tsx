/** What can be done to a run, in the state that it is in. */

import type { VNode } from "preact";
import { open, post, url } from "../api.ts";
import { numberOf, typed } from "../json.ts";
import { Action, type Call, type Fields, JsonField } from "../parts/action.tsx";
import { link } from "../route.ts";
import type { Run } from "../types.ts";

export function Actions({ run, call }: { run: Run; call: Call }): VNode {
  const path = url`v1/runs/${run.id}`;
  const button = (label: string, work: () => Promise<unknown>, tone?: string): VNode => (
    <button type="button" class={tone} disabled={call.isBusy} onClick={() => call.run(work)}>
      {label}
    </button>
  );
  const isStopped = run.status === "paused" || run.status === "blocked";
  const overspent = Object.keys(run.budget).filter(
    (metric) => numberOf(run.usage[metric]) > numberOf(run.budget[metric]),
  );
  const send = ({ type, payload = "" }: Fields, key: string): Promise<unknown> =>
    post(`${path}/events`, { type, payload: typed("The payload", payload), idempotency_key: key });
  const raise = (fields: Fields): Promise<unknown> =>
    post(`${path}/resume`, {
      budget: Object.fromEntries(overspent.map((metric, index) => [metric, Number(fields[index])])),
    });
  return (
    <>
      {isStopped && overspent.length === 0 && button("Resume", () => post(`${path}/resume`), "primary")}
      {isStopped && overspent.length > 0 && (
        <Action label="Resume" title="Raise the budget, and resume" verb="Resume" tone="primary" act={raise}>
          {overspent.map((metric, index) => (
            <label key={metric}>
              {metric}, of which it has used {numberOf(run.usage[metric])}
              <input
                name={String(index)}
                type="number"
                step="any"
                defaultValue={2 * numberOf(run.usage[metric])}
                required
              />
            </label>
          ))}
        </Action>
      )}
      {!run.ended_at && (
        <Action label="Send an event" title={`Send an event to ${run.id}`} verb="Send" act={send}>
          <label>
            Type
            <input
              name="type"
              defaultValue={run.waiting_on.find(({ kind, type }) => type && kind !== "reply")?.type ?? ""}
              required
            />
          </label>
          <JsonField label="Payload" name="payload" />
        </Action>
      )}
      {!run.ended_at && !isStopped && !run.cancel_deadline && button("Pause", () => post(`${path}/pause`))}
      {button("Export", () => download(`${path}/export`, `${run.id}.tar.gz`))}
      {!run.ended_at && (
        <Action
          label="Cancel"
          title={`Cancel ${run.id}?`}
          verb="Cancel the run"
          tone="danger"
          act={({ reason, force }) => post(`${path}/cancel`, { reason: reason || null, force: Boolean(force) })}
        >
          <p>It gets time to undo its work, and then ends for good. Its children are cancelled too.</p>
          <label>
            Reason
            <input name="reason" placeholder="For the journal" />
          </label>
          <label class="check">
            <input name="force" type="checkbox" />
            End it at once, with no clean-up
          </label>
        </Action>
      )}
    </>
  );
}

export function Fork({ run, from }: { run: Run; from: number }): VNode {
  const fork = async ({ id, version }: Fields, key: string): Promise<void> => {
    await post(url`v1/runs/${run.id}/fork`, { from, id: id || key, version: Number(version) }).catch((error) => {
      // Only an earlier try can have taken an id that was made up here.
      if (id || error.code !== "run-conflict") throw error;
    });
    location.hash = link("run", { id: id || key });
  };
  return (
    <Action label="Fork from here" title={`Fork from entry ${from}?`} verb="Fork" tone="small" act={fork}>
      <p>
        A new run gets the journal up to this entry. It does every later step again, with its effects. This run is not
        changed.
      </p>
      <label>
        Version
        <input name="version" type="number" min={1} defaultValue={run.version} required />
      </label>
      <label>
        Id
        <input name="id" placeholder="Made up, if empty" />
      </label>
    </Action>
  );
}

/** A plain link could not carry the token. */
async function download(path: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await open(path, {})).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
