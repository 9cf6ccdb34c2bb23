/** `EventTarget` and its events. There is no tree of targets, so an event has only the phase at its target. */

import type { Owner } from "../../src/frame.ts";
import { callListener, listeningOwner } from "../../src/listeners.ts";
import { performance } from "./performance.ts";
import { reportError } from "./uncaught.ts";

interface EventState {
  target: EventTarget | null;
  isDispatching: boolean;
  isStopped: boolean;
  isPassive: boolean;
  isPrevented: boolean;
}

let stateOf: (event: Event) => EventState;

export class Event {
  static readonly NONE = 0;
  static readonly CAPTURING_PHASE = 1;
  static readonly AT_TARGET = 2;
  static readonly BUBBLING_PHASE = 3;

  readonly #type: string;
  readonly #init: EventInit;
  readonly #timeStamp = performance.now();
  readonly #state: EventState = {
    target: null,
    isDispatching: false,
    isStopped: false,
    isPassive: false,
    isPrevented: false,
  };
  #cancelsBubble = false;

  static {
    stateOf = (event) => event.#state;
  }

  constructor(type: string, init?: EventInit | null) {
    if (type === undefined) throw new TypeError("an event needs a type");
    this.#type = `${type}`;
    this.#init = { ...init };
  }

  get type(): string {
    return this.#type;
  }

  get bubbles(): boolean {
    return Boolean(this.#init.bubbles);
  }

  get cancelable(): boolean {
    return Boolean(this.#init.cancelable);
  }

  get composed(): boolean {
    return Boolean(this.#init.composed);
  }

  get timeStamp(): number {
    return this.#timeStamp;
  }

  get isTrusted(): boolean {
    return false;
  }

  get target(): EventTarget | null {
    return this.#state.target;
  }

  get srcElement(): EventTarget | null {
    return this.#state.target;
  }

  get currentTarget(): EventTarget | null {
    return this.#state.isDispatching ? this.#state.target : null;
  }

  get eventPhase(): number {
    return this.#state.isDispatching ? Event.AT_TARGET : Event.NONE;
  }

  get defaultPrevented(): boolean {
    return this.#state.isPrevented;
  }

  get returnValue(): boolean {
    return !this.#state.isPrevented;
  }

  get cancelBubble(): boolean {
    return this.#cancelsBubble;
  }

  set cancelBubble(cancels: boolean) {
    if (cancels) this.stopPropagation();
  }

  composedPath(): EventTarget[] {
    return this.currentTarget ? [this.currentTarget] : [];
  }

  preventDefault(): void {
    if (this.cancelable && !this.#state.isPassive) this.#state.isPrevented = true;
  }

  stopPropagation(): void {
    this.#cancelsBubble = true;
  }

  stopImmediatePropagation(): void {
    this.stopPropagation();
    this.#state.isStopped = true;
  }
}

/** Makes a kind of event that has these fields, each with its default. */
function eventWith<Fields extends object>(
  defaults: Fields,
): new (
  type: string,
  init?: (EventInit & Partial<Fields>) | null,
) => Event & Fields {
  return class extends Event {
    readonly #fields: Record<string, unknown>;

    static {
      for (const [name, fallback] of Object.entries(defaults)) {
        // biome-ignore lint/complexity/noThisInStatic: the class has no name.
        Object.defineProperty(this.prototype, name, {
          get(): unknown {
            return this.#fields[name] === undefined ? fallback : this.#fields[name];
          },
          configurable: true,
        });
      }
    }

    constructor(type: string, init?: EventInit | null) {
      super(type, init);
      this.#fields = { ...init };
    }
  } as never;
}

export const CustomEvent = eventWith({ detail: null });
export const ErrorEvent = eventWith({ message: "", filename: "", lineno: 0, colno: 0, error: undefined });
export const PromiseRejectionEvent = eventWith({ promise: undefined, reason: undefined });
export const MessageEvent = eventWith({
  data: null as unknown,
  origin: "",
  lastEventId: "",
  source: null,
  ports: Object.freeze([] as unknown[]),
});

type Callback = ((event: Event) => unknown) | { handleEvent(event: Event): unknown };
type ListenerOptions = boolean | AddEventListenerOptions | null;

interface Listener {
  callback: Callback;
  owner: Owner | undefined;
  captures: boolean;
  isOnce: boolean;
  isPassive: boolean;
  isRemoved: boolean;
}

function captures(options: ListenerOptions | undefined): boolean {
  return Boolean(typeof options === "object" ? options?.capture : options);
}

/** Returns the callbacks that listen for a type, for Node's `getEventListeners`. */
export let listenersOf: (target: EventTarget, type: string) => unknown[];

export class EventTarget {
  #listeners: Map<string, Listener[]> | undefined;

  static {
    listenersOf = (target, type) => target.#listeners?.get(type)?.map(({ callback }) => callback) ?? [];
  }

  addEventListener(type: string, callback: Callback | null, options?: ListenerOptions): void {
    if (callback === null || callback === undefined) return;
    if (typeof callback !== "function" && typeof callback !== "object") {
      throw new TypeError("a listener must be a function, or an object with handleEvent");
    }
    const { once, passive, signal } =
      typeof options === "object" && options ? options : ({} as AddEventListenerOptions);
    const [name, capture] = [`${type}`, captures(options)];
    this.#listeners ??= new Map();
    const list = this.#listeners.get(name) ?? [];
    if (signal?.aborted) return;
    const owner = listeningOwner();
    const same = list.find((other) => other.callback === callback && other.captures === capture);
    if (same) {
      // On replay, handler code is the first to add it. And a retry must not be left with its stopped attempt's.
      if (!owner || same.owner?.isOver) same.owner = owner;
      return;
    }
    list.push({
      callback,
      owner,
      captures: capture,
      isOnce: Boolean(once),
      isPassive: Boolean(passive),
      isRemoved: false,
    });
    this.#listeners.set(name, list);
    signal?.addEventListener("abort", () => this.removeEventListener(name, callback, capture), { once: true });
  }

  removeEventListener(type: string, callback: Callback | null, options?: ListenerOptions): void {
    const [list = [], capture] = [this.#listeners?.get(`${type}`), captures(options)];
    const index = list.findIndex((listener) => listener.callback === callback && listener.captures === capture);
    if (index >= 0) (list.splice(index, 1)[0] as Listener).isRemoved = true;
  }

  dispatchEvent(event: Event): boolean {
    if (!(event instanceof Event)) throw new TypeError("dispatchEvent needs an Event");
    const state = stateOf(event);
    if (state.isDispatching) throw new DOMException("the event is already being dispatched", "InvalidStateError");
    state.target = this;
    state.isDispatching = true;
    for (const listener of [...(this.#listeners?.get(event.type) ?? [])]) {
      if (state.isStopped) break;
      const { callback, isRemoved, isOnce } = listener;
      if (isRemoved) continue;
      if (isOnce) this.removeEventListener(event.type, callback, listener.captures);
      state.isPassive = listener.isPassive;
      callListener(listener.owner, () => {
        try {
          if (typeof callback === "function") callback.call(this, event);
          else callback.handleEvent(event);
        } catch (error) {
          reportError(error);
        }
      });
    }
    state.isDispatching = state.isStopped = state.isPassive = false;
    return !state.isPrevented;
  }
}

/** The value of an `onTYPE` property, and the listener that calls it. */
interface Slot {
  handler: ((event: Event) => void) | null;
  readonly owner: Owner | undefined;
  readonly listen: (this: EventTarget, event: Event) => void;
}

function newSlot(owner: Owner | undefined): Slot {
  const slot: Slot = {
    handler: null,
    owner,
    listen(event): void {
      slot.handler?.call(this, event);
    },
  };
  return slot;
}

/** Gives a class of targets the property `onTYPE`. */
export function defineHandlerProperty<Target extends EventTarget>(prototype: Target, type: string): void {
  const slots = new WeakMap<Target, Slot>();
  Object.defineProperty(prototype, `on${type}`, {
    get(this: Target): unknown {
      return slots.get(this)?.handler ?? null;
    },
    set(this: Target, handler: unknown): void {
      const owner = listeningOwner();
      let slot = slots.get(this);
      // A listener belongs to the code that added it, so each owner needs its own.
      if (!slot || slot.owner !== owner) {
        if (slot) this.removeEventListener(type, slot.listen);
        slot = newSlot(owner);
        slots.set(this, slot);
      }
      slot.handler = typeof handler === "function" ? (handler as Slot["handler"]) : null;
      this.addEventListener(type, slot.listen);
    },
    configurable: true,
  });
}
