import * as context from "stepwell:task/context@1.0.0";
import * as host from "stepwell:task/operations@1.0.0";
import { type Duration, millis, optionalMillis } from "./duration.ts";
import { ask } from "./errors.ts";
import { Failure } from "./failure.ts";
import { decode, encode, type Stored } from "./json.ts";
import { inHandlerCode, resultOf } from "./operations.ts";
import { Scope } from "./scope.ts";
import type { Attempt } from "./wave.ts";

/** Which run this is. */
export interface Info {
  id: string;
  handler: string;
  namespace: string;
}

export interface Event<T = unknown> {
  /** Unique within the run. */
  id: string;
  payload: T;
  acceptedAt: Date;
}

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

type Racer = PromiseLike<unknown> | ((ctx: Context) => unknown);
type Won<R> = Awaited<R extends (ctx: Context) => infer Result ? Result : R>;

/** A handler's way to the host. An operation begins when it is called. */
export class Context {
  readonly #scope: Scope;

  constructor(scope = new Scope()) {
    this.#scope = scope;
  }

  /** Runs `body` until it succeeds or is out of attempts, and records the result. */
  step<T>(name: string, body: (attempt: Attempt) => T, options?: StepOptions): Promise<Stored<Awaited<T>>> {
    if (typeof body !== "function") throw new TypeError(`the body of the step "${name}" must be a function`);
    const start = (): bigint => host.step(name, options && stepOptions(options));
    return this.#scope.operation(start, (outcome) => decode(resultOf<string>(outcome)), body);
  }

  /** Consumes the oldest event of that type, waiting for one if need be. On a timeout it gives `null`. */
  waitForEvent<T = unknown>(type: string, options?: WaitOptions & { timeout?: undefined }): Promise<Event<T>>;
  waitForEvent<T = unknown>(type: string, options: WaitOptions): Promise<Event<T> | null>;
  waitForEvent<T>(type: string, options: WaitOptions = {}): Promise<Event<T> | null> {
    const { name = type, timeout, ...rest } = options;
    const start = (): bigint => host.waitForEvent(name, type, optionalMillis(timeout), encode("the options", rest));
    return this.#scope.operation(start, (outcome) => events<T>(outcome)[0] ?? null);
  }

  /** Consumes the events of that type that have arrived, oldest first, and waits for no more. */
  takeEvents<T = unknown>(type: string, { name = type, limit, ...rest }: TakeOptions = {}): Promise<Event<T>[]> {
    const start = (): bigint => {
      if (limit !== undefined && limit >>> 0 !== limit) {
        throw new Failure("invalid-option", `a take's limit is a whole number from 1 to 1000, not ${limit}`);
      }
      return host.takeEvents(name, type, limit, encode("the options", rest));
    };
    return this.#scope.operation(start, events<T>);
  }

  /** Sleeps durably: the run needs no memory meanwhile, and a restart does not prolong it. */
  sleep(name: string, duration: Duration): Promise<void> {
    return this.#scope.operation(() => host.sleep(name, millis(duration)), nothing);
  }

  /** A number counts milliseconds from 1970. */
  sleepUntil(name: string, time: Date | number): Promise<void> {
    return this.#scope.operation(() => host.sleepUntil(name, millis(Number(time))), nothing);
  }

  /** Hands a message to the relays, once however often the handler replays. */
  publish(topic: string, payload: unknown): Promise<void> {
    return this.#scope.operation(() => host.publish(topic, encode("the message", payload)), nothing);
  }

  /** Says what the run is doing. It shows at once, also from a body. */
  reportStatus(message: string): void {
    context.reportStatus(String(message));
  }

  /** Says how far the run has come. Throws if `current` is above `total`. */
  reportProgress(stage: string, current?: number, total?: number): void {
    const wrong = [current, total].find((count) => count !== undefined && !(Number.isSafeInteger(count) && count >= 0));
    if (wrong !== undefined)
      throw new Failure("invalid-option", `progress counts in whole numbers from 0, not ${wrong}`);
    ask(() => context.reportProgress(stage, current, total));
  }

  /** Adds to the run's sum of a metric. In a body, the attempt's `reportUsage` also charges the step. */
  reportUsage(metric: string, amount: number): void {
    ask(() => context.reportUsage(metric, amount));
  }

  /**
   * Like `Promise.race`, and abandons the losers, which consume no event. A racer is an operation, or a
   * function that begins any number of them with the context that it is given.
   */
  race<const Racers extends readonly Racer[]>(racers: Racers): Promise<Won<Racers[number]>> {
    const scoped = (racer: Racer) =>
      typeof racer === "function" ? (scope: Scope) => racer(new Context(scope)) : racer;
    return this.#scope.race(racers.map(scoped)) as Promise<Won<Racers[number]>>;
  }

  /** False if the run passed this point before the call was added. Put changed operations under it. */
  patched(name: string): boolean {
    return inHandlerCode(() => host.patched(name));
  }

  info(): Info {
    return JSON.parse(context.info());
  }

  /** A setting that the run's version was deployed with. */
  config(key: string): string | undefined {
    return context.config(key);
  }
}

/** Other keys are passed on, so that the host refuses a misspelt one. */
function stepOptions({ delay, timeout, onExhausted, interruptOn, ...rest }: StepOptions): string {
  const times = { delay_ms: optionalMillis(delay), timeout_ms: optionalMillis(timeout) };
  return encode("the options", { ...times, on_exhausted: onExhausted, interrupt_on: interruptOn, ...rest });
}

function events<T>(outcome: host.Outcome): Event<T>[] {
  return resultOf<host.Event[]>(outcome).map(({ id, payload, acceptedAt }) => ({
    id,
    payload: decode(payload),
    acceptedAt: new Date(Number(acceptedAt)),
  }));
}

function nothing(outcome: host.Outcome): void {
  resultOf(outcome);
}
