import { mayRefuse } from "../../../src/refusals.ts";
import * as timers from "../../../src/timers.ts";
import { abortError } from "../internal/errors.ts";

type Options = { signal?: AbortSignal | undefined; ref?: boolean } | undefined;

/** `start` sets a timer, and returns the function that clears it. */
function wait<T>(value: T, signal: AbortSignal | undefined, start: (ring: () => void) => () => void): Promise<T> {
  return new Promise((resolve, reject) => {
    if (signal?.aborted && !mayRefuse()) return;
    if (signal?.aborted) throw abortError(signal);
    const abort = (): void => {
      clear();
      reject(abortError(signal as AbortSignal));
    };
    const clear = start(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}

export function setTimeout<T>(delay?: number, value?: T, options?: Options): Promise<T | undefined> {
  return wait(value, options?.signal, (ring) => {
    const timer = timers.setTimeout(ring, delay);
    if (options?.ref === false) timer.unref();
    return () => timers.clearTimeout(timer);
  });
}

export function setImmediate<T>(value?: T, options?: Options): Promise<T | undefined> {
  return wait(value, options?.signal, (ring) => {
    const immediate = timers.setImmediate(ring);
    return () => timers.clearImmediate(immediate);
  });
}

export async function* setInterval<T>(delay?: number, value?: T, options?: Options): AsyncGenerator<T | undefined> {
  let due = 0;
  let wake = (): void => {};
  const timer = timers.setInterval(() => {
    due++;
    wake();
  }, delay);
  if (options?.ref === false) timer.unref();
  try {
    for (; ; due--) {
      if (options?.signal?.aborted && !mayRefuse()) await new Promise(() => {});
      if (options?.signal?.aborted) throw abortError(options.signal);
      if (due === 0) {
        await wait(undefined, options?.signal, (ring) => {
          wake = ring;
          return () => {};
        });
      }
      yield value;
    }
  } finally {
    timers.clearTimeout(timer);
  }
}

export const scheduler = {
  wait: (delay: number, options?: Options): Promise<undefined> => setTimeout(delay, undefined, options),
  yield: (): Promise<undefined> => setImmediate(),
};

export default { setTimeout, setImmediate, setInterval, scheduler };
