/** What a run's entries add up to: its operations over time, its logs, and what its bodies have streamed. */

import { type Json, textOf } from "../json.ts";
import type { Chunk, Entry, Failure } from "../types.ts";

const STREAMED_CHARACTERS = 100_000;

export interface Stretch {
  from: number;
  /** Absent while it is open. */
  to?: number;
  state: "open" | "done" | "failed" | "dropped";
}

export interface Operation extends Stretch {
  number: number;
  kind: string;
  name: string;
  /** A step's or a call's. Between them are its back-offs. */
  attempts: Stretch[];
  child?: string;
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
const ENDS = [
  "step.completed",
  "step.failed",
  "event.consumed",
  "wait.elapsed",
  "take.empty",
  "sleep.elapsed",
  "child.returned",
  "child.ended",
  "ask.returned",
  "operation.abandoned",
  "operation.refused",
];
const ENDS_ALL = ["run.cancelling", "run.cancelled", "run.completed", "run.failed"];

export class Story {
  readonly entries: Entry[] = [];
  readonly operations: Operation[] = [];
  readonly logs: Entry[] = [];
  readonly streamed = new Map<number, { name: string; attempt: number; position: number; text: string }>();
  /** The id of the last entry or chunk, after which a new connection goes on. */
  lastEventId: string | undefined;
  readonly #byNumber = new Map<number, Operation>();
  readonly #byChild = new Map<string, Operation>();
  /** The listeners' waits whose asks have no answer yet, by the id of the ask. */
  readonly #byAsk = new Map<string, Operation>();

  add(entry: Entry): void {
    const at = Date.parse(entry.at);
    this.entries.push(entry);
    if (entry.kind === "log") this.logs.push(entry);
    if (ENDS_ALL.includes(entry.kind)) for (const open of this.operations) drop(open, at);
    if (entry.kind === "ask.answered") this.#addAnswer(entry);
    const operation = entry.kind === "child.ended" ? this.#byChild.get(entry.run ?? "") : this.#operationOf(entry, at);
    if (!operation) return;
    operation.entries.push(entry);
    if (operation.kind === "listen") for (const { id } of entry.events ?? []) this.#byAsk.set(id, operation);
    if (["step.started", "call.started"].includes(entry.kind)) operation.attempts.push({ from: at, state: "open" });
    else if (entry.kind.startsWith("step.") || entry.of?.startsWith("step."))
      end(operation.attempts.at(-1), at, entry.error ? "failed" : "done");
    if (entry.kind === "operation.abandoned") drop(operation, at);
    else if (entry.kind === "operation.reopened") Object.assign(operation, { to: undefined, state: "open" });
    else if (ENDS.includes(entry.kind) || BEGINS[entry.kind]?.[1]) {
      Object.assign(operation, {
        to: at,
        state: entry.error ? "failed" : "done",
        result: resultOf(entry),
        error: entry.error,
      });
    } else operation.error = entry.error ?? operation.error;
  }

  /** An attempt that starts afresh replaces the output of those before. */
  addChunk({ operation, name, attempt, position, chunk }: Chunk): void {
    const known = this.streamed.get(operation);
    const before = known?.attempt === attempt && position > known.position ? known : { position: -1, text: "" };
    const piece = `${position > before.position + 1 ? "… " : ""}${textOf(chunk)}${typeof chunk === "string" ? "" : "\n"}`;
    this.streamed.set(operation, { name, attempt, position, text: (before.text + piece).slice(-STREAMED_CHARACTERS) });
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
    const [number, kind] = [entry.operation ?? 0, BEGINS[entry.kind]?.[0]];
    // The child's own row shows what an await of it waits for.
    if (this.#byNumber.has(number) || !kind || (kind === "await" && this.#byChild.has(entry.run ?? "")))
      return this.#byNumber.get(number);
    const child = kind === "child" || kind === "await" ? entry.run : undefined;
    const operation: Operation = {
      number,
      kind: entry.answers ? "listen" : (entry.of ?? kind),
      name: entry.name ?? entry.topic ?? "",
      from,
      state: "open",
      attempts: [],
      child,
      entries: [],
    };
    this.operations.push(operation);
    this.#byNumber.set(number, operation);
    if (child) this.#byChild.set(child, operation);
    return operation;
  }
}

/** The few words beside an entry's kind in the journal. */
export function captionOf(entry: Entry): string | undefined {
  const { kind, name, key, value, type, error, topic, message } = entry;
  if (kind === "state.set") return value === undefined ? `${key} removed` : `${key} set`;
  if (kind === "event.received") return entry.ask ? `${type}, an ask` : type;
  if (kind === "ask.answered") return error ? `${type} ${entry.dropped ? "dropped" : `refused (${error.code})`}` : type;
  if (kind === "ask.sent") return `${type}, to ${entry.run}`;
  if (kind === "reply.received") return error?.code;
  if (kind === "hook.closed") return type;
  if (kind === "label.set") return value === undefined ? `${name} removed` : `${name} = ${value}`;
  return name ?? topic ?? message;
}

function end(stretch: Stretch | undefined, to: number, state: Stretch["state"]): void {
  if (stretch?.state === "open") Object.assign(stretch, { to, state });
}

function drop(operation: Operation, at: number): void {
  for (const stretch of [operation, operation.attempts.at(-1)]) end(stretch, at, "dropped");
}

function resultOf({ events, result, output, payload, state, url }: Entry): Json | undefined {
  const payloads = events?.map((event) => event.payload);
  return [payloads?.length === 1 ? payloads[0] : payloads, result, output, payload, state, url].find(
    (value) => value !== undefined,
  );
}
