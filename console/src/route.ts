/** The page and its filters, which live in the URL's fragment. */

import { Signal } from "./signal.ts";

export interface Route {
  page: string;
  query: URLSearchParams;
}

function read(): Route {
  const [, page = "", query] = /^#\/([a-z]*)\??(.*)/.exec(location.hash) ?? [];
  return { page: page || "runs", query: new URLSearchParams(query) };
}

export const route = new Signal(read());
addEventListener("hashchange", () => route.set(read()));

/** Leaves out what is empty. */
export function queryOf(values: Record<string, string | number | null | undefined>): string {
  const pairs = Object.entries(values).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : "";
}

export function link(page: string, values: Parameters<typeof queryOf>[0] = {}): string {
  return `#/${page}${queryOf(values)}`;
}
