/** A run's state, and what to do about it, in plain words. */

import type { Run, Wait } from "../types.ts";
import { count, relative, span } from "../words.ts";

export function waitingFor({ kind, name, type, child, deadline, task, throttle }: Wait): string {
  const when = deadline ? relative(deadline) : "";
  const givesUp = deadline ? ` It gives up ${when}.` : "";
  if (throttle || kind === "throttle")
    return `“${name}” is waiting for its turn at ${throttle ? `the throttle “${throttle.name}”` : "a throttle"}.`;
  if (kind === "sleep") return `Sleeping in “${name}”, and wakes ${when}.`;
  if (kind === "retry") return `The step “${name}” failed, and is tried again ${when}.`;
  if (kind === "child") return `Waiting for its child ${child}.`;
  if (kind === "ask") return `Ready to answer asks of type “${type}”.`;
  if (kind === "reply") return `Waiting for the reply to its ask “${name}”.${givesUp}`;
  if (kind !== "call") return `Waiting for an event of type “${type}”.${givesUp}`;
  if (task?.claimed) return `Waiting for the worker “${task.worker}” to answer the task “${name}”.`;
  if (task?.workers === 0) return `Waiting for a worker: none on the queue “${task.queue}” takes the task “${name}”.`;
  return `Waiting for a worker to claim the task “${name}”.`;
}

/** A listener for asks is there all the time, so any other wait says more. */
export function waitsOf(run: Run): Wait[] {
  return run.waiting_on.toSorted((left, right) => Number(left.kind === "ask") - Number(right.kind === "ask"));
}

function doing(run: Run): string {
  const [first, ...others] = waitsOf(run);
  switch (run.status) {
    case "pending":
      if (run.start_at && Date.parse(run.start_at) > Date.now()) return `Starts ${relative(run.start_at)}.`;
      return run.concurrency_key
        ? `Waiting for its turn at the key “${run.concurrency_key}”, or for a host.`
        : "Waiting for a host to take it up.";
    case "running":
      return run.message ?? "Running.";
    case "waiting":
      return `${first ? waitingFor(first) : "Sleeping."}${others.length > 0 ? ` It has ${count(others.length, "other wait")}.` : ""}`;
    case "paused":
      return run.pause_reason ? `Paused: ${run.pause_reason}` : "Paused.";
    case "completed":
      return `Completed in ${span(Date.parse(run.ended_at ?? "") - Date.parse(run.created_at))}.`;
    case "cancelled":
      return `Cancelled, and its clean-up ${run.cleaned_up ? "finished" : "did not finish"}.`;
    default: {
      const code = run.error?.code === "failed" ? "" : ` (${run.error?.code})`;
      return `${run.status === "blocked" ? "Blocked" : "Failed"}${code}: ${run.error?.message}`;
    }
  }
}

export function state(run: Run): string {
  const { requested, cancel_deadline, status } = run;
  if (cancel_deadline) {
    const cleaning = status === "blocked" ? "its clean-up is stuck" : "cleaning up";
    return `Cancelled, and ${cleaning}. It ends ${relative(cancel_deadline)} at the latest. ${doing(run)}`;
  }
  if (run.retried_as) return `Retried since. ${doing(run)}`;
  if (requested === "pause") return "Pausing after this step.";
  if (requested === "cancel")
    return status === "running" ? "Cancelling after this step." : `Being cancelled. ${doing(run)}`;
  return doing(run);
}

/** Shorter than the state, and without the times that change as they are read. */
export function standing({ status, requested }: Run): string {
  if (requested === "pause") return "pausing";
  return requested === "cancel" && status !== "blocked" ? "cancelling" : status;
}
