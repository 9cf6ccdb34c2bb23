/** The `events` package, with what Node.js has added since its last release. */

import EventEmitter from "events/events.js";
import { callListener } from "../../src/listeners.ts";
import { nextTick } from "../../src/loop.ts";
import { mayRefuse } from "../../src/refusals.ts";
import { listenersOf, type EventTarget as Target } from "../web/events.ts";
import { abortError, checkFunction, coded, invalidType } from "./internal/errors.ts";
import { inspect } from "./internal/inspect/inspect.ts";
import { ownersOf, trackOwners } from "./internal/listener-owners.ts";

type Type = string | symbol;
type Listener = (...values: unknown[]) => unknown;
type Source = EventEmitter | EventTarget;

export const errorMonitor = Symbol("events.errorMonitor");
export const captureRejectionSymbol = Symbol.for("nodejs.rejection");
export const captureRejections = false;
export const { defaultMaxListeners } = EventEmitter;
const CAPTURES = Symbol("captures");

type Emitter = EventEmitter & { [CAPTURES]?: boolean; [captureRejectionSymbol]?: Listener };

// The package's constructor drops its options, so this one takes its place, with the same prototype.
function construct(this: Emitter, options?: { captureRejections?: boolean }): void {
  Reflect.apply(EventEmitter, this, []);
  if (options?.captureRejections ?? Events.captureRejections) this[CAPTURES] = true;
}

const { prototype } = EventEmitter;
const { emit, listenerCount: countAll, rawListeners } = prototype;

trackOwners();

prototype.emit = function (this: Emitter, type: Type, ...values: unknown[]): boolean {
  if (type === "error") {
    emit.call(this, errorMonitor, ...values);
    if (countAll.call(this, type) === 0) throw unhandled(values[0]);
  }
  const owners = ownersOf(this, type);
  const captures = this[CAPTURES];
  if (!captures && !owners) return emit.call(this, type, ...values);
  const listeners = rawListeners.call(this, type);
  for (let index = 0; index < listeners.length; index++) {
    const listener = listeners[index] as Listener;
    callListener(owners?.[index], () => {
      const result = Reflect.apply(listener, this, values) as Partial<PromiseLike<unknown>> | undefined;
      if (captures) result?.then?.(undefined, (error) => nextTick(() => reportRejection(this, error, type, values)));
    });
  }
  return listeners.length > 0;
};

prototype.listenerCount = function (this: Emitter, type: Type, listener?: Listener): number {
  return listener ? this.listeners(type).filter((each) => each === listener).length : countAll.call(this, type);
};

function unhandled(value: unknown): Error {
  if (value instanceof Error) return value;
  const error = coded(new Error(`Unhandled error. (${inspect(value)})`), "ERR_UNHANDLED_ERROR");
  return Object.assign(error, { context: value });
}

function reportRejection(emitter: Emitter, error: unknown, type: Type, values: unknown[]): void {
  if (emitter[captureRejectionSymbol]) {
    emitter[captureRejectionSymbol](error, type, ...values);
    return;
  }
  // A listener of "error" that rejects too must not start a loop.
  emitter[CAPTURES] = false;
  try {
    emitter.emit("error", error);
  } finally {
    emitter[CAPTURES] = true;
  }
}

function isEmitter(source: Source): source is EventEmitter {
  if (typeof (source as EventEmitter)?.on === "function") return true;
  if (typeof (source as EventTarget)?.addEventListener === "function") return false;
  throw invalidType("emitter", "an instance of EventEmitter or EventTarget", source);
}

/** Returns the function that removes the listener. */
function listen(source: Source, type: Type, listener: Listener): () => void {
  if (isEmitter(source)) {
    source.on(type, listener);
    return () => source.removeListener(type, listener);
  }
  source.addEventListener(type as string, listener);
  return () => source.removeEventListener(type as string, listener);
}

/** Listens for `type`, and for an error or an abort. Returns the functions that remove those listeners. */
function watch(source: Source, type: Type, signal: AbortSignal | undefined, take: Listener, fail: Listener) {
  if (signal?.aborted) throw abortError(signal);
  const removers = [listen(source, type, take)];
  if (type !== "error" && isEmitter(source)) removers.push(listen(source, "error", fail));
  if (signal) removers.push(listen(signal, "abort", () => fail(abortError(signal))));
  return removers;
}

export function once(source: Source, type: Type, options?: { signal?: AbortSignal }): Promise<unknown[]> {
  return new Promise((resolve, reject) => {
    if (options?.signal?.aborted && !mayRefuse()) return;
    const settle = <T>(finish: (value: T) => void, value: T): void => {
      for (const remove of removers) remove();
      finish(value);
    };
    const take: Listener = (...values) => settle(resolve, values);
    const removers = watch(source, type, options?.signal, take, (error) => settle(reject, error));
  });
}

interface OnOptions {
  signal?: AbortSignal;
  close?: Type[];
  highWaterMark?: number;
  lowWaterMark?: number;
}

export function on(source: Source, type: Type, options: OnOptions = {}): AsyncIterableIterator<unknown[]> {
  const { signal, close = [], highWaterMark = Number.POSITIVE_INFINITY, lowWaterMark = 1 } = options;
  const flow = source as unknown as { pause(): void; resume(): void };
  // Not an array, whose `shift` moves every item that is left.
  const queued = new Set<unknown[]>();
  const waiting: PromiseWithResolvers<IteratorResult<unknown[]>>[] = [];
  let failure: { error: unknown } | undefined;
  let isOver = false;
  let isPaused = false;

  const finish = (): IteratorResult<unknown[]> => {
    isOver = true;
    for (const remove of removers.splice(0)) remove();
    for (const waiter of waiting.splice(0)) waiter.resolve({ value: undefined, done: true });
    return { value: undefined, done: true };
  };
  const fail = (error: unknown): void => {
    if (waiting.length > 0) waiting.shift()?.reject(error);
    else failure = { error };
    finish();
  };
  const take: Listener = (...value) => {
    if (waiting.length > 0) return waiting.shift()?.resolve({ value, done: false });
    if (queued.add(value).size <= highWaterMark || isPaused) return;
    isPaused = true;
    flow.pause();
  };
  const removers = [...watch(source, type, signal, take, fail), ...close.map((end) => listen(source, end, finish))];

  return {
    async next() {
      const [value] = queued;
      if (value) queued.delete(value);
      if (isPaused && queued.size < lowWaterMark) {
        isPaused = false;
        flow.resume();
      }
      if (value) return { value, done: false };
      if (failure) {
        const { error } = failure;
        failure = undefined;
        throw error;
      }
      if (isOver) return finish();
      const waiter = Promise.withResolvers<IteratorResult<unknown[]>>();
      waiting.push(waiter);
      return waiter.promise;
    },
    return: async () => finish(),
    async throw(error) {
      fail(error);
      return finish();
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}

export function addAbortListener(signal: AbortSignal, listener: () => void): object {
  if (!(signal instanceof Object && "aborted" in signal)) throw invalidType("signal", "an AbortSignal", signal);
  checkFunction("listener", listener);
  if (signal.aborted) queueMicrotask(listener);
  else signal.addEventListener("abort", listener, { once: true });
  return { [Symbol.dispose]: () => signal.removeEventListener("abort", listener) };
}

/** An `EventTarget` never warns of many listeners, so its limit is only remembered. */
const targetLimits = new WeakMap<EventTarget, number>();

export function setMaxListeners(count: number = EventEmitter.defaultMaxListeners, ...sources: Source[]): void {
  if (sources.length === 0) EventEmitter.defaultMaxListeners = count;
  for (const source of sources) {
    if (isEmitter(source)) source.setMaxListeners(count);
    else targetLimits.set(source, count);
  }
}

export function getMaxListeners(source: Source): number {
  return isEmitter(source) ? source.getMaxListeners() : (targetLimits.get(source) ?? EventEmitter.defaultMaxListeners);
}

export function getEventListeners(source: Source, type: Type): unknown[] {
  return isEmitter(source) ? source.listeners(type) : listenersOf(source as unknown as Target, type as string);
}

export function listenerCount(emitter: EventEmitter, type: Type): number {
  return emitter.listenerCount(type);
}

const Events = Object.assign(construct as unknown as typeof EventEmitter, {
  prototype,
  EventEmitter: construct,
  captureRejections: captureRejections as boolean,
  usingDomains: false,
  init: construct,
  captureRejectionSymbol,
  errorMonitor,
  addAbortListener,
  getEventListeners,
  getMaxListeners,
  listenerCount,
  on,
  once,
  setMaxListeners,
});
Object.defineProperties(Events, {
  name: { value: "EventEmitter" },
  defaultMaxListeners: Object.getOwnPropertyDescriptor(EventEmitter, "defaultMaxListeners") as PropertyDescriptor,
});
prototype.constructor = Events;

export { Events as EventEmitter };
export default Events;
