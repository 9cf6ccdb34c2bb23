/** Knows which attempt has added each listener of an `EventEmitter`. Packages read its own lists, so those stay as they are. */

import EventEmitter from "events/events.js";
import type { Owner } from "../../../src/frame.ts";
import { listeningOwner } from "../../../src/listeners.ts";

type Type = string | symbol;
type Owners = (Owner | undefined)[];

const { prototype } = EventEmitter;
const { listenerCount, rawListeners } = prototype;

/**
 * By emitter, type and function: an owner for each time that the function is in the emitter's list. An emitter removes
 * the last of those first, so any owners past their number are stale.
 */
const registry = new WeakMap<EventEmitter, Map<Type, WeakMap<object, Owners>>>();

/** An emitter keeps its lists as properties, so a number is the same type as its text. */
function keyOf(type: unknown): Type {
  return typeof type === "symbol" ? type : String(type);
}

/** Returns the owner of each of the emitter's raw listeners, or nothing if no body has added one. */
export function ownersOf(emitter: EventEmitter, type: Type): Owners | undefined {
  const byListener = registry.get(emitter)?.get(keyOf(type));
  if (!byListener) return undefined;
  const counts = new Map<object, number>();
  return rawListeners.call(emitter, type).map((listener) => {
    const count = counts.get(listener) ?? 0;
    counts.set(listener, count + 1);
    return byListener.get(listener)?.[count];
  });
}

function noting(add: EventEmitter["on"], end: "push" | "unshift"): EventEmitter["on"] {
  return function (this: EventEmitter, type, listener) {
    const result = add.call(this, type, listener);
    const owner = listeningOwner();
    if (!owner && !registry.has(this)) return result;
    const byType = registry.get(this) ?? new Map<Type, WeakMap<object, Owners>>();
    const byListener = byType.get(keyOf(type)) ?? new WeakMap<object, Owners>();
    const owners = byListener.get(listener) ?? [];
    owners.length = rawListeners.call(this, type).filter((each) => each === listener).length - 1;
    owners[end](owner);
    registry.set(this, byType.set(keyOf(type), byListener.set(listener, owners)));
    return result;
  };
}

/** An emitter may have a type for each request, and those must not pile up. */
function forgetting<Values extends unknown[]>(remove: (...values: Values) => EventEmitter) {
  return function (this: EventEmitter, ...values: Values): EventEmitter {
    const result = remove.apply(this, values);
    const byType = registry.get(this);
    if (!byType) return result;
    for (const type of values.length > 0 ? [keyOf(values[0])] : byType.keys()) {
      if (listenerCount.call(this, type) === 0) byType.delete(type);
    }
    return result;
  };
}

export function trackOwners(): void {
  // `once` and `prependOnceListener` call these.
  prototype.on = prototype.addListener = noting(prototype.on, "push");
  prototype.prependListener = noting(prototype.prependListener, "unshift");
  prototype.off = prototype.removeListener = forgetting(prototype.removeListener);
  prototype.removeAllListeners = forgetting(prototype.removeAllListeners);
}
