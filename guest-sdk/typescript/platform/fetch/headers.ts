/** `Headers`. */

import { INSPECT, type Inspect } from "../globals.ts";

export const TOKEN = /^[!#$%&'*+.^_`|~\w-]+$/;
/** Most values need no trimming, and pass this one test. */
const CLEAN_VALUE = /^(?:[!-\xff][\t -\xff]*)?(?<![\t ])$/;

function headerName(name: unknown): string {
  const text = `${name}`;
  if (!TOKEN.test(text)) throw new TypeError(`${JSON.stringify(text)} is an invalid header name`);
  return text.toLowerCase();
}

/** The value may be a secret, so an error names only the header. */
export function headerValue(name: string, value: unknown): string {
  const text = `${value}`;
  if (CLEAN_VALUE.test(text)) return text;
  const trimmed = text.replace(/^[\t\n\r ]+|(?<![\t\n\r ])[\t\n\r ]+$/g, "");
  if (!/[\0\n\r\u0100-\uffff]/.test(trimmed)) return trimmed;
  throw new TypeError(`the header "${name}" has a line break or a character above U+00FF; encode its value first`);
}

function addField(fields: string[], name: unknown, value: unknown): void {
  const key = headerName(name);
  fields.push(key, headerValue(key, value));
}

/** Returns a new list in which each name, in lower case, is followed by its value. */
export let fieldsOf: (init: unknown) => string[];
/** Makes headers that keep such a list as their own. */
export let headersOver: (fields: string[], isImmutable: boolean) => Headers;

/** Returns the joined values of a name in such a list. */
export function fieldValue(fields: string[], name: string): string | null {
  let joined: string | null = null;
  for (let index = fields.indexOf(name); index >= 0; index = fields.indexOf(name, index + 1)) {
    if (index % 2 === 1) continue;
    const value = fields[index + 1] as string;
    joined = joined === null ? value : `${joined}${name === "cookie" ? ";" : ","} ${value}`;
  }
  return joined;
}

/** Gives each name once, with the value that `Headers.get` has for it, which is what a request's signer has read. */
export function joinRepeated(fields: string[]): string[] {
  const names = new Set<string>();
  for (let index = 0; index < fields.length; index += 2) names.add(fields[index] as string);
  if (names.size * 2 === fields.length) return fields;
  return [...names].flatMap((name) => [name, fieldValue(fields, name) as string]);
}

export class Headers {
  #fields: string[];
  #isImmutable = false;
  /** What iteration gives, until the next change. */
  #sorted: [string, string][] | undefined;

  static {
    fieldsOf = (init) => {
      const fields: string[] = [];
      if (init === undefined) return fields;
      if (typeof init !== "object" || init === null)
        throw new TypeError("headers must be an object or a list of pairs");
      if (#fields in init) return init.#fields.slice();
      if (Symbol.iterator in init) {
        for (const row of init as Iterable<Iterable<unknown>>) {
          const pair = Array.isArray(row) ? row : typeof row === "string" ? [] : [...row];
          if (pair.length !== 2) throw new TypeError("each header must be a pair of a name and a value");
          addField(fields, pair[0], pair[1]);
        }
      } else {
        for (const name in init) if (Object.hasOwn(init, name)) addField(fields, name, init[name as keyof object]);
      }
      return fields;
    };
    headersOver = (fields, isImmutable) => {
      const headers = new Headers();
      headers.#fields = fields;
      headers.#isImmutable = isImmutable;
      return headers;
    };
  }

  constructor(init?: unknown) {
    this.#fields = fieldsOf(init);
  }

  #change(): void {
    if (this.#isImmutable) throw new TypeError("these headers are immutable; copy them with new Headers(headers)");
    this.#sorted = undefined;
  }

  append(name: string, value: string): void {
    this.#change();
    addField(this.#fields, name, value);
  }

  set(name: string, value: string): void {
    const key = headerName(name);
    const text = headerValue(key, value);
    this.#remove(key);
    this.#fields.push(key, text);
  }

  delete(name: string): void {
    this.#remove(headerName(name));
  }

  #remove(key: string): void {
    this.#change();
    for (let index = this.#fields.length - 2; index >= 0; index -= 2) {
      if (this.#fields[index] === key) this.#fields.splice(index, 2);
    }
  }

  get(name: string): string | null {
    return fieldValue(this.#fields, headerName(name));
  }

  has(name: string): boolean {
    return this.get(name) !== null;
  }

  getSetCookie(): string[] {
    return this.#fields.filter((_, index) => index % 2 === 1 && this.#fields[index - 1] === "set-cookie");
  }

  #pairs(): [string, string][] {
    this.#sorted ??= [...new Set(this.#fields.filter((_, index) => index % 2 === 0))].sort().flatMap((name) => {
      const values = name === "set-cookie" ? this.getSetCookie() : [fieldValue(this.#fields, name) as string];
      return values.map((value): [string, string] => [name, value]);
    });
    return this.#sorted;
  }

  *entries(): Generator<[string, string], undefined> {
    for (let index = 0; index < this.#pairs().length; index++) yield [...(this.#pairs()[index] as [string, string])];
  }

  keys(): Iterator<string> {
    return this.entries().map(([name]) => name);
  }

  values(): Iterator<string> {
    return this.entries().map(([, value]) => value);
  }

  [Symbol.iterator](): Iterator<[string, string]> {
    return this.entries();
  }

  forEach(callback: (value: string, name: string, headers: this) => void, self?: unknown): void {
    for (const [name, value] of this.entries()) callback.call(self, value, name, this);
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    return `Headers ${inspect(Object.fromEntries(this.#pairs()), options)}`;
  }
}
