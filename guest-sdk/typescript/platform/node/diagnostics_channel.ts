import { nextTick } from "../../src/loop.ts";
import { checkFunction } from "./internal/errors.ts";
import { unsupported } from "./unsupported.ts";

type Name = string | symbol;
type Subscriber = (message: unknown, name: Name) => void;
type Context = { result?: unknown; error?: unknown };
type Work = (...values: unknown[]) => unknown;
type Store = { run(value: unknown, work: () => unknown): unknown };

export class Channel {
  /** Replaced on each change, so that a subscriber can leave while a message is being published. */
  #subscribers: Subscriber[] = [];
  readonly #stores = new Map<Store, (message: unknown) => unknown>();

  constructor(readonly name: Name) {}

  get hasSubscribers(): boolean {
    return this.#subscribers.length + this.#stores.size > 0;
  }

  subscribe(subscriber: Subscriber): void {
    checkFunction("subscription", subscriber);
    this.#subscribers = [...this.#subscribers, subscriber];
  }

  unsubscribe(subscriber: Subscriber): boolean {
    const at = this.#subscribers.indexOf(subscriber);
    if (at >= 0) this.#subscribers = this.#subscribers.toSpliced(at, 1);
    return at >= 0;
  }

  publish(message: unknown): void {
    for (const subscriber of this.#subscribers) {
      try {
        subscriber(message, this.name);
      } catch (error) {
        // The publisher must not catch it.
        nextTick(() => {
          throw error;
        });
      }
    }
  }

  bindStore(store: Store, transform = (message: unknown): unknown => message): void {
    this.#stores.set(store, transform);
  }

  unbindStore(store: Store): boolean {
    return this.#stores.delete(store);
  }

  runStores(message: unknown, work: Work, self?: unknown, ...values: unknown[]): unknown {
    let run = (): unknown => {
      this.publish(message);
      return work.apply(self, values);
    };
    for (const [store, transform] of this.#stores) {
      const inner = run;
      run = () => store.run(transform(message), inner);
    }
    return run();
  }
}

const channels = new Map<Name, Channel>();

export function channel(name: Name): Channel {
  const found = channels.get(name) ?? new Channel(name);
  channels.set(name, found);
  return found;
}

export const hasSubscribers = (name: Name): boolean => channels.get(name)?.hasSubscribers ?? false;
export const subscribe = (name: Name, subscriber: Subscriber): void => channel(name).subscribe(subscriber);
export const unsubscribe = (name: Name, subscriber: Subscriber): boolean => channel(name).unsubscribe(subscriber);

const STAGES = ["start", "end", "asyncStart", "asyncEnd", "error"] as const;
type Stages<T> = Record<(typeof STAGES)[number], T>;

export function tracingChannel(source: string | Stages<Channel>): object {
  const stages = Object.fromEntries(
    STAGES.map((stage) => [stage, typeof source === "string" ? channel(`tracing:${source}:${stage}`) : source[stage]]),
  ) as Stages<Channel>;
  const fail = (context: Context, error: unknown): never => {
    context.error = error;
    stages.error.publish(context);
    throw error;
  };
  const keep = (context: Context, result: unknown): unknown => Object.assign(context, { result }).result;
  const trace = (context: Context, work: () => unknown): unknown =>
    stages.start.runStores(context, () => {
      try {
        return work();
      } catch (error) {
        return fail(context, error);
      } finally {
        stages.end.publish(context);
      }
    });
  return {
    ...stages,
    get hasSubscribers(): boolean {
      return STAGES.some((stage) => stages[stage].hasSubscribers);
    },
    subscribe(subscribers: Partial<Stages<Subscriber>>): void {
      for (const stage of STAGES) if (subscribers[stage]) stages[stage].subscribe(subscribers[stage]);
    },
    unsubscribe: (subscribers: Partial<Stages<Subscriber>>): boolean =>
      STAGES.map((stage) => !subscribers[stage] || stages[stage].unsubscribe(subscribers[stage])).every(Boolean),
    traceSync: (work: Work, context: Context = {}, self?: unknown, ...values: unknown[]): unknown =>
      trace(context, () => keep(context, work.apply(self, values))),
    tracePromise: (work: Work, context: Context = {}, self?: unknown, ...values: unknown[]): unknown =>
      trace(context, () =>
        Promise.resolve(work.apply(self, values))
          .then(
            (result) => keep(context, result),
            (error) => fail(context, error),
          )
          .finally(() => {
            stages.asyncStart.publish(context);
            stages.asyncEnd.publish(context);
          }),
      ),
    traceCallback: unsupported("TracingChannel.traceCallback", "promisify the function, and use `tracePromise`"),
  };
}

export default { Channel, channel, hasSubscribers, subscribe, tracingChannel, unsubscribe };
