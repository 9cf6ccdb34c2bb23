import * as context from "stepwell:task/context@1.0.0";
import * as host from "stepwell:task/operations@1.0.0";
import { deliverEndedAnswers, finishAsks, listen } from "./answers.ts";
import type { Attempt } from "./attempt.ts";
import { builtEdition } from "./building.ts";
import { type Duration, instant, millis, optionalMillis } from "./duration.ts";
import { ask, fromHost } from "./errors.ts";
import { Failure } from "./failure.ts";
import { currentFrame } from "./frame.ts";
import { decode, encode, type Stored } from "./json.ts";
import { inHandlerCode, resultOf } from "./operations.ts";
import {
  type AskOptions,
  askOptions,
  type CallOptions,
  type ChildOptions,
  type ContinueOptions,
  callOptions,
  childOptions,
  type HookOptions,
  idText,
  type LinkOptions,
  linkOptions,
  type NameOptions,
  type SendOptions,
  type StepOptions,
  sendOptions,
  stepOptions,
  type TakeOptions,
  type WaitOptions,
} from "./options.ts";
import { Scope } from "./scope.ts";
import { currentLifetime } from "./sides.ts";

/** Which run this is. */
export interface Info {
  id: string;
  handler: string;
  namespace: string;
  /** The id of the run that started it. */
  parent: string | null;
}

export interface Event<T = unknown> {
  /** Unique within the run. */
  id: string;
  payload: T;
  acceptedAt: Date;
}

type Racer = PromiseLike<unknown> | ((ctx: Context) => unknown);
type Won<R> = Awaited<R extends (ctx: Context) => infer Result ? Result : R>;

/** A check of `index` narrows the type of `result`. */
export type Winner<Racers extends readonly Racer[]> = {
  [Key in keyof Racers]: {
    index: Key extends `${infer Index extends number}` ? Index : number;
    result: Won<Racers[Key]>;
  };
}[number];

/** A handler's way to the host. An operation begins when it is called. */
export class Context {
  readonly #scope: Scope;

  constructor(scope = new Scope()) {
    this.#scope = scope;
  }

  /** Runs `body` until it succeeds or is out of attempts, and records the result. */
  step<T>(name: string, body: (attempt: Attempt) => T, options?: StepOptions): Promise<Stored<Awaited<T>>> {
    if (typeof body !== "function") throw new TypeError(`the body of the step "${name}" must be a function`);
    const work = { body, frame: currentFrame(), latest: undefined };
    return this.#scope.operation(
      () => host.step(name, options && stepOptions(options)),
      value<Stored<Awaited<T>>>,
      work,
    );
  }

  /** Has a worker perform the task, with a step's retries, and gives its result. The run needs no memory meanwhile. */
  call<Result = unknown>(task: string, input?: unknown, options?: CallOptions): Promise<Result> {
    const start = (): bigint => host.call(task, encode("the call's input", input), options && callOptions(options));
    return this.#scope.operation(start, value<Result>);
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

  /** A number counts milliseconds from 1970. Text is an ISO 8601 date, which is what a step makes of a `Date`. */
  sleepUntil(name: string, time: Date | number | string): Promise<void> {
    return this.#scope.operation(() => host.sleepUntil(name, instant(time)), nothing);
  }

  /** Hands a message to the relays, once however often the handler replays. */
  publish(topic: string, payload: unknown): Promise<void> {
    return this.#scope.operation(() => host.publish(topic, encode("the message", payload)), nothing);
  }

  /**
   * Starts a run of another handler, exactly once, and gives its output. It fails as the child does, or with
   * `child-cancelled`. This run's end or cancel cancels it.
   */
  child<T = unknown>(handler: string, input?: unknown, options: ChildOptions = {}): Promise<T> {
    const whole = async (ctx: Context): Promise<T> =>
      ctx.awaitChild(await ctx.startChild(handler, input, options), { name: options.name ?? handler });
    // As a racer, so that a race which it loses abandons both of its operations.
    return this.race([whole]).then(({ result }) => result as T);
  }

  /** Like `child`, but gives its id, and does not wait for its end. */
  startChild(handler: string, input?: unknown, { name = handler, ...rest }: ChildOptions = {}): Promise<string> {
    const start = (): bigint => host.startChild(name, handler, encode("the child's input", input), childOptions(rest));
    return this.#scope.operation(start, value<string>);
  }

  awaitChild<T = unknown>(id: string, { name = "child", ...rest }: NameOptions = {}): Promise<T> {
    return this.#scope.operation(() => host.awaitChild(name, id, encode("the options", rest)), value<T>);
  }

  /** Does not wait for the child to clean up. */
  cancelChild(id: string, { name = "child", ...rest }: NameOptions = {}): Promise<void> {
    return this.#scope.operation(() => host.cancelChild(name, id, encode("the options", rest)), nothing);
  }

  /**
   * Calls `work` for each item, at most `limit` at a time, and gives the values in the order of the items.
   * The first failure is the result, and no more calls are made after it.
   */
  map<Item, T>(items: Iterable<Item>, limit: number, work: (item: Item) => PromiseLike<T>): Promise<T[]> {
    // What a body runs ends with its attempt, and not with a racer.
    if (builtEdition === 1 || currentLifetime()) return mapItems(items, limit, work);
    return this.#scope.asRacer((hasLost) =>
      mapItems(items, limit, (item) => (hasLost() ? new Promise<T>(() => {}) : work(item))),
    );
  }

  /** Puts an event in a run's mailbox, exactly once. With `start`, it creates the run if there is none. */
  sendEvent(run: string, type: string, payload?: unknown, { name = type, ...rest }: SendOptions = {}): Promise<void> {
    const start = (): bigint => host.sendEvent(name, run, type, encode("the payload", payload), sendOptions(rest));
    return this.#scope.operation(start, nothing);
  }

  /**
   * Sends an event as `sendEvent` does, and gives the reply of the other run's `onAsk`. It fails with that run's refusal,
   * or with `run-ended`, `not-answered` or `timeout`. This run needs no memory meanwhile.
   */
  ask<Reply = unknown>(
    run: string,
    type: string,
    payload?: unknown,
    { name = type, ...rest }: AskOptions = {},
  ): Promise<Reply> {
    const start = (): bigint => host.ask(name, run, type, encode("the payload", payload), askOptions(rest));
    return this.#scope.operation(start, value<Reply>);
  }

  /**
   * From now on, answers the asks of that type in the background, one at a time. `answer` is handler code, and may await
   * operations. Its value is the reply, and a `Failure` that it throws is the refusal. Any other exception blocks the run.
   * The payload's type is not checked at run time.
   */
  onAsk<Payload = unknown>(type: string, answer: (payload: Payload) => unknown): void {
    this.#scope.refuseLoser("onAsk");
    listen(type, answer, this.#scope.outlivingFrame());
  }

  /**
   * Ends every `onAsk`, and waits for the answers that are under way. Await it before returning or continuing as new. It
   * throws in an answer function, which would wait for itself.
   */
  finishAsks(): Promise<void> {
    this.#scope.refuseLoser("finishAsks");
    return finishAsks();
  }

  /** Publishes a value that others can read without waking this run, or with `null` removes it. Throws in a body. */
  setState(key: string, value: unknown): void {
    this.#scope.refuseLoser("setState");
    inHandlerCode(() => context.setState(key, encode("the state", value)));
  }

  /** Gives the keys that a run has set with `setState`, also if it has ended. */
  getState<State = Record<string, unknown>>(
    run: string,
    { name = "state", ...rest }: NameOptions = {},
  ): Promise<State> {
    return this.#scope.operation(() => host.getState(name, run, encode("the options", rest)), value<State>);
  }

  /** Gives a URL at which a browser's `EventSource` can read a run's chunks and status, with no token. */
  createLink(run: string, { name = "link", ...rest }: LinkOptions = {}): Promise<string> {
    return this.#scope.operation(() => host.createLink(name, run, linkOptions(rest)), value<string>);
  }

  /** Gives an unguessable URL. A POST to it becomes an event of that type. */
  createHook(type: string, { name = type, keyHeader, ...rest }: HookOptions = {}): Promise<string> {
    const start = (): bigint => host.createHook(name, type, encode("the options", { key_header: keyHeader, ...rest }));
    return this.#scope.operation(start, value<string>);
  }

  /** Starts the handler again from the top, with nothing to replay. No code runs after it, not even a `finally`. */
  continueAsNew(input?: unknown, { latestVersion, ...rest }: ContinueOptions = {}): never {
    this.#scope.refuseLoser("continueAsNew");
    const options = encode("the options", { latest_version: latestVersion, ...rest });
    deliverEndedAnswers();
    throw fromHost(inHandlerCode(() => host.continueAsNew(encode("the input", input), options)));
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

  /** Sets a label to find the run by, or with `null` removes it. An integer becomes text. Throws in a body. */
  setLabel(name: string, value: string | number | bigint | null): void {
    this.#scope.refuseLoser("setLabel");
    const text = value === null ? undefined : idText(`the value of the label "${name}"`, value);
    inHandlerCode(() => context.setLabel(name, text));
  }

  /**
   * Gives the index and result of the first to end, and abandons the others, which consume no event and whose
   * running bodies are stopped. A racer is an operation, or a function that begins any number of them. Any other promise,
   * such as that of `Promise.all`, goes on when it loses. In edition 1 so do a `map`, a function's timers, and the
   * operations that it begins with another context than the one that it is given.
   */
  race<const Racers extends readonly Racer[]>(racers: Racers): Promise<Winner<Racers>> {
    const scoped = (racer: Racer) =>
      typeof racer === "function" ? (scope: Scope) => racer(new Context(scope)) : racer;
    return this.#scope.race(racers.map(scoped)) as Promise<Winner<Racers>>;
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

async function mapItems<Item, T>(
  items: Iterable<Item>,
  limit: number,
  work: (item: Item) => PromiseLike<T>,
): Promise<T[]> {
  if (!(limit >= 1)) throw new Failure("invalid-option", "the limit of `map` must be at least 1");
  const [all, values] = [Array.from(items), [] as T[]];
  let next = 0;
  const worker = async (): Promise<void> => {
    try {
      for (let index = next++; index < all.length; index = next++) values[index] = await work(all[index] as Item);
    } finally {
      next = all.length;
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, all.length) }, worker));
  return values;
}

function events<T>(outcome: host.Outcome): Event<T>[] {
  return resultOf<host.Event[]>(outcome).map(({ id, payload, acceptedAt }) => ({
    id,
    payload: decode(payload),
    acceptedAt: new Date(Number(acceptedAt)),
  }));
}

function value<T>(outcome: host.Outcome): T {
  return decode(resultOf<string>(outcome));
}

function nothing(outcome: host.Outcome): void {
  resultOf(outcome);
}
