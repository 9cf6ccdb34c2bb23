import { coded } from "../errors.ts";

export type HeaderValue = string | number | string[];

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;

/** Of each of these, Node.js keeps only the first that a reply has. */
const SINGLE = new Set(
  (
    "age authorization content-length content-type etag expires from host if-modified-since if-unmodified-since " +
    "last-modified location max-forwards proxy-authorization referer retry-after server user-agent"
  ).split(" "),
);

export function validateHeaderName(name: string, label = "Header name"): void {
  if (typeof name === "string" && TOKEN.test(name)) return;
  throw coded(new TypeError(`${label} must be a valid HTTP token ["${name}"]`), "ERR_INVALID_HTTP_TOKEN");
}

export function validateHeaderValue(name: string, value: unknown): void {
  if (value === undefined) {
    throw coded(new TypeError(`Invalid value "undefined" for header "${name}"`), "ERR_HTTP_INVALID_HEADER_VALUE");
  }
  if (/[^\t\x20-\x7e\x80-\xff]/.test(String(value))) {
    throw coded(new TypeError(`Invalid character in header content ["${name}"]`), "ERR_INVALID_CHAR");
  }
}

/** Pairs up a list in which each name is followed by its value. */
export function pairsOf(flat: readonly string[]): [string, string][] {
  return Array.from({ length: flat.length / 2 }, (_, at) => [flat[2 * at] as string, flat[2 * at + 1] as string]);
}

export function distinctHeaders(raw: readonly string[]): Record<string, string[]> {
  const headers: Record<string, string[]> = Object.create(null);
  for (const [name, value] of pairsOf(raw)) {
    headers[name] ??= [];
    headers[name].push(value);
  }
  return headers;
}

export function mergedHeaders(raw: readonly string[], joinsAll: boolean): Record<string, string | string[]> {
  const merge = (name: string, values: string[]): string | string[] => {
    if (name === "set-cookie") return values;
    return SINGLE.has(name) && !joinsAll ? (values[0] as string) : values.join(name === "cookie" ? "; " : ", ");
  };
  return Object.fromEntries(Object.entries(distinctHeaders(raw)).map(([name, values]) => [name, merge(name, values)]));
}
