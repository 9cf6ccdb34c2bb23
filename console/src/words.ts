/** Times, amounts and a run's state, in plain words. */

import type { Run, Wait } from "./types.ts";

const UNITS: [string, number][] = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

export function span(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, size]) => milliseconds >= size) ?? ["ms", 1];
  const amount = Math.max(milliseconds, 0) / size;
  return `${amount < 10 ? Math.round(amount * 10) / 10 : Math.round(amount)} ${unit}`;
}

/** In the largest unit that needs no rounding. */
export function exactSpan(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, size]) => milliseconds % size === 0) ?? ["ms", 1];
  return `${milliseconds / size} ${unit}`;
}

export function relative(time: string): string {
  const ahead = Date.parse(time) - Date.now();
  if (Math.abs(ahead) < 1000) return "now";
  const rounded = span(Math.round(Math.abs(ahead) / 1000) * 1000);
  return ahead > 0 ? `in ${rounded}` : `${rounded} ago`;
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function waitingFor({ kind, name, type, child, deadline, task, throttle }: Wait): string {
  const when = deadline ? relative(deadline) : "";
  if (throttle || kind === "throttle")
    return `“${name}” is waiting for its turn at ${throttle ? `the throttle “${throttle.name}”` : "a throttle"}.`;
  if (kind === "sleep") return `Sleeping in “${name}”, and wakes ${when}.`;
  if (kind === "retry") return `The step “${name}” failed, and is tried again ${when}.`;
  if (kind === "child") return `Waiting for its child ${child}.`;
  if (kind === "ask") return `Ready to answer asks of type “${type}”.`;
  if (kind === "reply") return `Waiting for the reply to its ask “${name}”${deadline ? `. It gives up ${when}` : ""}.`;
  if (task && !task.claimed && task.workers === 0)
    return `Waiting for a worker: none on the queue “${task.queue}” takes the task “${name}”.`;
  if (kind === "call")
    return `Waiting for a worker to ${task?.claimed === false ? "claim" : "answer"} the task “${name}”.`;
  return `Waiting for an event of type “${type}”${deadline ? `. It gives up ${when}` : ""}.`;
}

export function state(run: Run): string {
  // A listener for asks is there all the time, so any other wait says more.
  const [first, ...others] = [...run.waiting_on].sort((a, b) => Number(a.kind === "ask") - Number(b.kind === "ask"));
  const cleaning = run.cancel_deadline ? "It was cancelled, and is cleaning up. " : "";
  switch (run.status) {
    case "pending":
      if (run.start_at && Date.parse(run.start_at) > Date.now()) return `Starts ${relative(run.start_at)}.`;
      return run.concurrency_key
        ? `Waiting for its turn at the key “${run.concurrency_key}”, or for a host.`
        : "Waiting for a host to take it up.";
    case "running":
      return `${cleaning}${run.message ?? "Running."}`;
    case "waiting":
      return `${cleaning}${first ? waitingFor(first) : "Sleeping."}${others.length > 0 ? ` It has ${count(others.length, "other wait")}.` : ""}`;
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

/** What someone can do about it. */
export function advice(run: Run): string | undefined {
  if (run.status === "paused") return "Resume it to go on. It still takes events, and its deadlines keep running.";
  if (run.retried_as) return "It was retried, and another run continues it.";
  if (run.status === "failed") return "To go on from the failure, use “stepwell retry”. To go further back, fork it.";
  if (run.status !== "blocked") return undefined;
  const repair = ["exhausted", "crash-loop", "throttle-not-found"].includes(run.error?.code ?? "")
    ? "Mend the cause"
    : "Deploy a fix, upgrade the run under Handlers";
  return `Nothing is lost. ${repair}, and then resume it.`;
}
