/** Lists whose items keep their places, so that nothing else arrives under the pointer. */

import { useState } from "preact/hooks";

export interface Held<T> {
  key: string;
  /** As it was last seen. */
  item: T;
  /** The host no longer lists it. */
  isGone: boolean;
}

/** An item that goes stays in its place, and a new one is added at the end. The function drops those that are gone. */
export function useSteady<T>(items: T[], keyOf: (item: T) => string): [Held<T>[], () => void] {
  const [seen, setSeen] = useState(() => new Map<string, T>());
  const present = new Map(items.map((item) => [keyOf(item), item]));
  for (const [key, item] of present) seen.set(key, item);
  const held = Array.from(seen, ([key, item]) => ({ key, item, isGone: !present.has(key) }));
  return [held, () => setSeen(new Map([...seen].filter(([key]) => present.has(key))))];
}
