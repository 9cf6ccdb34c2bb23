/** A run's operations, each with its stretches of time, as its entries tell of them. */

import type { Json } from "../json.ts";
import type { Entry, Failure, Run } from "../types.ts";

/** `left` is for a child that was open when its parent stopped following it. A fork's source keeps its open children. */
export type State =
  "open" | "done" | "failed" | "timed out" | "nothing there" | "dropped" | "cancelled" | "left" | "with the source";

export interface Stretch {
  from: number;
  /** Absent while it is open. */
  to?: number;
  state: State;
}

/** An attempt, or the wait for one at a throttle or on a queue. Between parts are back-offs. */
export interface Part extends Stretch {
  kind: "attempt" | "throttle" | "queue";
  /** The name of the worker, the throttle or the queue. */
  at?: string;
}

export interface Operation extends Stretch {
  number: number;
  kind: string;
  name: string;
  parts: Part[];
  attempts: number;
  isExhausted?: boolean;
  /** The child, or the run that it asks, reads, cancels or sends to. */
  run?: string;
  isDetached?: boolean;
  throttle?: string;
  result?: Json;
  error?: Failure;
  entries: Entry[];
}

/** The kind of operation that an entry begins, and whether it is over at once. */
const BEGINS: Record<string, [kind: string, isBrief: boolean]> = {
  "step.started": ["step", false],
  "throttle.awaited": ["step", false],
  "call.started": ["call", false],
  "wait.started": ["wait", false],
  "take.started": ["take", false],
  "sleep.started": ["sleep", false],
  "child.started": ["child", false],
  "child.awaited": ["await", false],
  "ask.sent": ["ask", false],
  "state.read": ["state", true],
  "link.created": ["link", true],
  "message.published": ["publish", true],
  "event.sent": ["send", true],
  "cancel.sent": ["cancel", true],
  "hook.created": ["hook", true],
  "operation.refused": ["refused", true],
};
/** How an entry ends its operation, unless it has an error. */
const ENDS: Record<string, State> = {
  "step.completed": "done",
  "step.failed": "failed",
  "event.consumed": "done",
  "wait.elapsed": "timed out",
  "take.empty": "nothing there",
  "sleep.elapsed": "done",
  "child.returned": "done",
  "child.ended": "done",
  "ask.returned": "done",
  "operation.abandoned": "dropped",
  "operation.refused": "failed",
};
const ENDS_ALL: Record<string, State> = {
  "run.cancelling": "cancelled",
  "run.cancelled": "cancelled",
  "run.completed": "dropped",
  "run.failed": "dropped",
  "run.continued": "dropped",
};

/** Whether the journal has no end for it. */
export function isUnderWay({ state }: Operation): boolean {
  return state === "open" || state === "left";
}

export class Operations {
  readonly all: Operation[] = [];
  readonly #open = new Set<Operation>();
  readonly #byNumber = new Map<number, Operation>();
  readonly #byChild = new Map<string, Operation>();
  /** The listeners' waits whose asks have no answer yet, by the id of the ask. */
  readonly #byAsk = new Map<string, Operation>();

  get children(): Operation[] {
    return [...this.#byChild.values()];
  }

  numbered(number: number): Operation | undefined {
    return this.#byNumber.get(number);
  }

  add(entry: Entry): void {
    const at = Date.parse(entry.at);
    const ending = ENDS_ALL[entry.kind];
    if (ending) this.#endAll(entry, at, ending);
    if (entry.kind === "run.forked")
      for (const child of this.children.filter(isUnderWay)) this.#end(child, at, "with the source");
    if (entry.kind === "ask.answered") this.#addAnswer(entry);
    const operation = entry.kind === "child.ended" ? this.#byChild.get(entry.run ?? "") : this.#operationOf(entry, at);
    if (!operation) return;
    operation.entries.push(entry);
    if (operation.kind === "listen") for (const { id } of entry.events ?? []) this.#byAsk.set(id, operation);
    addPart(operation, entry, at);
    operation.throttle ??= entry.throttle;
    operation.error = entry.error ?? operation.error;
    if (entry.kind === "operation.reopened") this.#open.add(Object.assign(operation, { to: undefined, state: "open" }));
    const state = ENDS[entry.kind] ?? (BEGINS[entry.kind]?.[1] && "done");
    if (!state) return;
    this.#end(operation, at, entry.status === "cancelled" ? "cancelled" : entry.error ? "failed" : state);
    Object.assign(operation, { result: resultOf(entry), error: entry.error });
  }

  /** The operation that the run's error came from, as far as the journal shows. */
  causeOf({ status, error }: Run): Operation | undefined {
    if (!error || (status !== "failed" && status !== "blocked")) return undefined;
    const { code, message, details } = error;
    const names = ({ name }: Operation): boolean => message.includes(JSON.stringify(name));
    const open = [...this.#open];
    if (code === "exhausted") return open.find((operation) => operation.isExhausted && names(operation));
    if (code === "throttle-not-found") return open.find((operation) => operation.throttle && names(operation));
    if (code === "diverged") return this.numbered(Number((details as { operation?: number } | null)?.operation));
    // Handler code may wrap a failure in words of its own.
    return this.all.findLast(
      ({ state, error }) => state === "failed" && error?.message && message.includes(error.message),
    );
  }

  /** A run that continues as new keeps its children. */
  #endAll({ kind }: Entry, to: number, state: State): void {
    for (const open of this.#open) {
      if (open.kind !== "child") this.#end(open, to, state);
      else if (kind !== "run.continued") this.#end(open, to, "left");
    }
  }

  #end(operation: Operation, to: number, state: State): void {
    this.#open.delete(operation);
    Object.assign(operation, { to, state });
    endPart(operation, to, state);
  }

  /** An answer is no operation, so it is shown with the wait that took its ask. */
  #addAnswer(entry: Entry): void {
    const wait = this.#byAsk.get(entry.event ?? "");
    this.#byAsk.delete(entry.event ?? "");
    if (!wait) return;
    wait.entries.push(entry);
    wait.result = { payload: wait.result ?? null, ...(!entry.error && { reply: entry.reply ?? null }) };
    wait.error = entry.error;
  }

  #operationOf(entry: Entry, from: number): Operation | undefined {
    const number = entry.operation ?? 0;
    const kind = BEGINS[entry.kind]?.[0];
    // The child's own row shows what an await of it waits for.
    if (this.#byNumber.has(number) || !kind || (kind === "await" && this.#byChild.has(entry.run ?? "")))
      return this.#byNumber.get(number);
    const operation: Operation = {
      number,
      kind: entry.answers ? "listen" : (entry.of ?? kind),
      name: entry.name ?? entry.topic ?? "",
      from,
      state: "open",
      parts: [],
      attempts: 0,
      run: entry.run,
      isDetached: entry.detached,
      entries: [],
    };
    this.all.push(operation);
    this.#open.add(operation);
    this.#byNumber.set(number, operation);
    if (entry.run && (kind === "child" || kind === "await")) this.#byChild.set(entry.run, operation);
    return operation;
  }
}

function endPart({ parts }: Operation, to: number, state: State): void {
  const last = parts.at(-1);
  if (last?.state === "open") Object.assign(last, { to, state });
}

function addPart(operation: Operation, entry: Entry, now: number): void {
  const begin = (kind: Part["kind"], at: string | undefined, from = now): void => {
    endPart(operation, from, operation.parts.at(-1)?.kind === "attempt" ? "dropped" : "done");
    operation.parts.push({ kind, at, from, state: "open" });
    operation.isExhausted = false;
  };
  const { kind, claimed_at, error } = entry;
  if (kind === "step.started" || kind === "call.started") operation.attempts++;
  if (kind === "throttle.awaited") begin("throttle", entry.throttle);
  else if (kind === "throttle.left" && operation.parts.at(-1)?.kind === "throttle") endPart(operation, now, "dropped");
  else if (kind === "step.started") begin("attempt", undefined);
  else if (kind === "call.started") begin("queue", entry.queue);
  else if (kind === "call.answered" || kind.startsWith("step.") || entry.of?.startsWith("step.")) {
    if (claimed_at) begin("attempt", entry.worker, Date.parse(claimed_at));
    endPart(operation, now, error ? "failed" : "done");
    operation.isExhausted = kind === "step.exhausted";
  }
}

function resultOf({ events, result, output, reply, payload, state, url }: Entry): Json | undefined {
  const payloads = events?.map((event) => event.payload);
  return [payloads?.length === 1 ? payloads[0] : payloads, result, output, reply, payload, state, url].find(
    (value) => value !== undefined,
  );
}
