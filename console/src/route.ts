/** The page and its filters, which live in the URL's fragment. */

import { Signal } from "./signal.ts";

export interface Route {
  /** Empty for the first page that the user may see. */
  page: string;
  query: URLSearchParams;
}

export type Values = URLSearchParams | Record<string, string | number | null | undefined>;

function read(): Route {
  const [, page = "", query] = /^#\/([^?]*)\??(.*)/.exec(location.hash) ?? [];
  return { page, query: new URLSearchParams(query) };
}

export const route = new Signal(read());
addEventListener("hashchange", () => route.set(read()));

/** A later value replaces all earlier ones of its name, and one that is empty removes them. */
export function merge(...layers: Values[]): URLSearchParams {
  const merged = new URLSearchParams();
  for (const layer of layers) {
    const pairs = layer instanceof URLSearchParams ? [...layer] : Object.entries(layer);
    for (const [name] of pairs) merged.delete(name);
    for (const [name, value] of pairs) if (value) merged.append(name, String(value));
  }
  return merged;
}

export function queryOf(...layers: Values[]): string {
  const merged = merge(...layers);
  return merged.size > 0 ? `?${merged}` : "";
}

export function link(page: string, ...layers: Values[]): string {
  return `#/${page}${queryOf(...layers)}`;
}
