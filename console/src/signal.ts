import { useEffect, useState } from "preact/hooks";

/** A value outside every component, which those that use it follow. */
export class Signal<T> {
  #value: T;
  readonly #listeners = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of this.#listeners) listener();
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useSignal<T>(signal: Signal<T>): T {
  const [, setSeen] = useState(signal.value);
  useEffect(() => {
    const follow = (): void => setSeen(() => signal.value);
    follow();
    return signal.subscribe(follow);
  }, [signal]);
  return signal.value;
}
