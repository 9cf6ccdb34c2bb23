import { Transform } from "../stream.ts";

const OPTIONS = Symbol("options");
const STATES = ["_readableState", "_writableState"];

/**
 * A `Transform` that is set up when it is first used as one. Hashes and ciphers are streams, but few are used so, and
 * setting a stream up takes many times as long as hashing a request does.
 */
export const LazyTransform = function (this: Record<symbol, unknown>, options: unknown): void {
  this[OPTIONS] = options;
} as unknown as new (
  options?: unknown,
) => Transform;

LazyTransform.prototype = Object.create(Transform.prototype);
for (const name of STATES) {
  Object.defineProperty(LazyTransform.prototype, name, {
    get(this: Record<string | symbol, unknown>): unknown {
      for (const state of STATES) Object.defineProperty(this, state, { writable: true, configurable: true });
      Reflect.apply(Transform, this, [this[OPTIONS]]);
      return this[name];
    },
  });
}

export type Done = (error?: unknown, chunk?: unknown) => void;

/** Ends a step of a stream with what `work` returns or throws. */
export function settle(done: Done, work: () => unknown): void {
  let chunk: unknown;
  try {
    chunk = work();
  } catch (error) {
    done(error);
    return;
  }
  done(null, chunk);
}
