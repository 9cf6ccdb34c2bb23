/** What operations may be told, and how the host is. Other keys are passed on, so that it refuses a misspelt one. */

import { type Duration, millis, optionalMillis } from "./duration.ts";
import { Failure } from "./failure.ts";
import { encode } from "./json.ts";

export interface StepOptions {
  /** How often the body may run. By default 5. With 1 it runs at most once, even across a crash. */
  attempts?: number | undefined;
  /** The wait after the first failed attempt. By default a second. */
  delay?: Duration | undefined;
  /** How many times longer each later wait is, up to a day. By default 2. */
  backoff?: number | undefined;
  /** The limit for one attempt. By default five minutes. */
  timeout?: Duration | undefined;
  /** With "block", a step that is out of attempts blocks the run, and a resume gives it as many again. */
  onExhausted?: "fail" | "block" | undefined;
  /** Any JSON that tells this step from others of its name, such as its arguments. Replay compares it. */
  fingerprint?: unknown;
  /** An unread event of this type fails the step with `interrupted`, and stays in the mailbox. */
  interruptOn?: string | undefined;
  /** Each attempt waits for its turn at the throttle of this name. The wait uses no attempt and no timeout. */
  throttle?: string | undefined;
  /** The throttle's limit applies to each key separately, such as to each customer's id. An integer becomes text. */
  throttleKey?: string | number | bigint | undefined;
}

export interface CallOptions extends StepOptions {
  /** By default "default". It must be in `allow_queues`, in handler.toml. */
  queue?: string | undefined;
  /** An attempt fails with `interrupted` if its worker is silent for this long. By default 30 seconds. */
  heartbeat?: Duration | undefined;
  /** The limit for one attempt, from when a worker claims it. By default five minutes. */
  timeout?: Duration | undefined;
}

export interface WaitOptions {
  /** The operation's name in the journal. By default the event's type. */
  name?: string | undefined;
  /** An event that is accepted within this time wins, however late the run wakes. */
  timeout?: Duration | undefined;
  /** Any JSON that tells people what is being asked. */
  prompt?: unknown;
}

export interface TakeOptions {
  /** The operation's name in the journal. By default the events' type. */
  name?: string | undefined;
  /** The most events to take: 1 to 1,000, by default 100. A batch also stops short of 1 MiB. */
  limit?: number | undefined;
}

export interface ChildOptions {
  /** The operation's name in the journal. By default the handler's. */
  name?: string | undefined;
  /** By default one is made up. An id that is taken gives the failure `run-conflict`. */
  id?: string | undefined;
  labels?: Record<string, string> | undefined;
  /** The child pauses once it has used more of a metric. */
  budget?: Record<string, number> | undefined;
  /** The child goes on when this run ends or is cancelled. */
  detached?: boolean | undefined;
  /** The child queues while other open runs fill this key. */
  concurrencyKey?: string | undefined;
  /** How many open runs may hold the key. By default 1. */
  concurrencyLimit?: number | undefined;
  /** From -1,000 to 1,000. Wherever the child queues, a higher priority goes first. By default this run's. */
  priority?: number | undefined;
}

export interface NameOptions {
  /** The operation's name in the journal. By default `child`, or for `getState` it is `state`. */
  name?: string | undefined;
}

/** The run to create if there is none with the id. It is not a child. */
export interface Start {
  handler: string;
  input?: unknown;
  labels?: Record<string, string> | undefined;
  /** The run pauses once it has used more of a metric. */
  budget?: Record<string, number> | undefined;
  /** The run queues while other open runs fill this key. */
  concurrencyKey?: string | undefined;
  /** How many open runs may hold the key. By default 1. */
  concurrencyLimit?: number | undefined;
  /** From -1,000 to 1,000. Wherever the run queues, a higher priority goes first. */
  priority?: number | undefined;
}

export interface SendOptions {
  /** The operation's name in the journal. By default the event's type. */
  name?: string | undefined;
  start?: Start | undefined;
  /** The event is dropped if the run has accepted one with this key and the same content. */
  idempotencyKey?: string | undefined;
}

export interface AskOptions extends SendOptions {
  /** A repeat with this key and the same content gets the first ask's outcome. */
  idempotencyKey?: string | undefined;
  /** After this time the ask fails with `timeout`, though the other run may still answer it. By default there is none. */
  timeout?: Duration | undefined;
}

export interface LinkOptions {
  /** The operation's name in the journal. By default `link`. */
  name?: string | undefined;
  /** For how long the link works. By default an hour, and at most a day. */
  ttl?: Duration | undefined;
}

export interface HookOptions {
  /** The operation's name in the journal. By default the events' type. */
  name?: string | undefined;
  /** A header that is the same on a redelivery, which is then dropped. */
  keyHeader?: string | undefined;
  /** The hook answers 410 after its first use, or once the next wait for its type has ended. */
  once?: boolean | undefined;
}

export interface ContinueOptions {
  /** Goes on with the handler's current version. */
  latestVersion?: boolean | undefined;
}

const STEP_KEYS = new Map([
  ["delay", "delay_ms"],
  ["timeout", "timeout_ms"],
  ["onExhausted", "on_exhausted"],
  ["interruptOn", "interrupt_on"],
]);

/** An id is often a number. One that is not a safe integer may have lost digits, and so may name someone else. */
export function idText(what: string, id: unknown): string {
  if (typeof id === "string" || typeof id === "bigint" || Number.isSafeInteger(id)) return String(id);
  const given = typeof id === "number" || id === undefined || id === null ? id : `of the type ${typeof id}`;
  throw new Failure("invalid-option", `${what} is ${given}; give a string or a safe integer`);
}

/** This is a plain loop because it runs for each step, and spreading objects is slow in the engine. */
export function stepOptions(options: StepOptions): string | undefined {
  let given: Record<string, unknown> | undefined;
  for (const key in options) {
    const value = options[key as keyof StepOptions];
    if (value === undefined) continue;
    given ??= {};
    if (key === "throttleKey") given.throttle_key = idText("`throttleKey`", value);
    else given[STEP_KEYS.get(key) ?? key] = key === "delay" || key === "timeout" ? millis(value as Duration) : value;
  }
  return given && encode("the options", given);
}

export function callOptions({ heartbeat, ...rest }: CallOptions): string | undefined {
  return stepOptions(heartbeat === undefined ? rest : ({ ...rest, heartbeat_ms: millis(heartbeat) } as StepOptions));
}

function newRun({ concurrencyKey, concurrencyLimit, ...rest }: ChildOptions | Start): object {
  return { concurrency_key: concurrencyKey, concurrency_limit: concurrencyLimit, ...rest };
}

export function childOptions(options: ChildOptions): string {
  return encode("the options", newRun(options));
}

export function sendOptions({ start, idempotencyKey, ...rest }: SendOptions): string {
  return encode("the options", { start: start && newRun(start), idempotency_key: idempotencyKey, ...rest });
}

export function askOptions({ timeout, ...rest }: AskOptions): string {
  return sendOptions({ timeout_ms: optionalMillis(timeout), ...rest } as SendOptions);
}

export function linkOptions({ ttl, ...rest }: LinkOptions): string {
  return encode("the options", { ttl_ms: optionalMillis(ttl), ...rest });
}
