/** `URL` and `URLSearchParams`. The parser is native. */

import { changeUrl, encodeFormText, originOf, parseForm, parseUrl, type UrlParts } from "stepwell:engine/web";
import { INSPECT, type Inspect } from "../globals.ts";
import { wellFormed } from "./bytes.ts";
import { CLONE } from "./clone.ts";
import { PairList } from "./pairs.ts";

/** In the order of `UrlParts`. */
const PARTS = ["href", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"];
const HREF = 0;
const SEARCH = 8;

let attach: (params: URLSearchParams, onChange: () => void) => void;
let refill: (params: URLSearchParams, query: string) => void;

function parseQuery(text: string): [string, string][] {
  return parseForm(text.startsWith("?") ? text.slice(1) : text);
}

export class URLSearchParams {
  #list: PairList<string>;
  #onChange: (() => void) | undefined;

  static {
    attach = (params, onChange) => {
      params.#onChange = onChange;
    };
    refill = (params, query) => {
      params.#list.pairs = parseQuery(query);
    };
  }

  constructor(init: unknown = "") {
    if (init === null || (typeof init !== "object" && typeof init !== "function")) {
      this.#list = new PairList(parseQuery(init === null ? "" : `${init}`));
      return;
    }
    const rows = Symbol.iterator in init ? (init as Iterable<Iterable<unknown>>) : Object.entries(init);
    const pairs = Array.from(rows, (row): [string, string] => {
      const pair = typeof row === "string" ? [] : [...row];
      if (pair.length !== 2) throw new TypeError("each entry of URLSearchParams must be a pair of a name and a value");
      return [wellFormed(pair[0]), wellFormed(pair[1])];
    });
    this.#list = new PairList(pairs);
  }

  get size(): number {
    return this.#list.pairs.length;
  }

  append(name: string, value: string): void {
    this.#list.pairs.push([wellFormed(name), wellFormed(value)]);
    this.#onChange?.();
  }

  set(name: string, value: string): void {
    this.#list.set(wellFormed(name), wellFormed(value));
    this.#onChange?.();
  }

  delete(name: string, value?: string): void {
    this.#list.delete(wellFormed(name), value === undefined ? undefined : wellFormed(value));
    this.#onChange?.();
  }

  sort(): void {
    this.#list.pairs.sort(([left], [right]) => (left < right ? -1 : Number(left > right)));
    this.#onChange?.();
  }

  get(name: string): string | null {
    return this.#list.get(wellFormed(name));
  }

  getAll(name: string): string[] {
    return this.#list.getAll(wellFormed(name));
  }

  has(name: string, value?: string): boolean {
    return value === undefined ? this.get(name) !== null : this.getAll(name).includes(wellFormed(value));
  }

  forEach(callback: (value: string, name: string, params: this) => void, self?: unknown): void {
    for (const [name, value] of this.#list.entries()) callback.call(self, value, name, this);
  }

  keys(): Iterator<string> {
    return this.#list.entries().map(([name]) => name);
  }

  values(): Iterator<string> {
    return this.#list.entries().map(([, value]) => value);
  }

  entries(): Iterator<[string, string]> {
    return this.#list.entries();
  }

  [Symbol.iterator](): Iterator<[string, string]> {
    return this.#list.entries();
  }

  toString(): string {
    return this.#list.pairs.map(([name, value]) => `${encodeFormText(name)}=${encodeFormText(value)}`).join("&");
  }

  [CLONE](): URLSearchParams {
    return new URLSearchParams(this.#list.pairs);
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    const pairs = this.#list.pairs.map((pair) => pair.map((text) => inspect(text, options)).join(" => "));
    return pairs.length > 0 ? `URLSearchParams { ${pairs.join(", ")} }` : "URLSearchParams {}";
  }
}

function parseOrThrow(text: unknown, base?: unknown): UrlParts {
  const input = `${text}`;
  const parts = parseUrl(input, base === undefined ? undefined : `${base}`);
  if (parts) return parts;
  throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input });
}

export class URL {
  declare href: string;
  #stored: UrlParts;
  #params: URLSearchParams | undefined;
  /** Whether `#params` has changes that `#stored` lacks. They are applied when needed, so that many cost no more. */
  #isBehind = false;

  static {
    for (const [index, part] of PARTS.entries()) {
      Object.defineProperty(URL.prototype, part, {
        get(this: URL): string | undefined {
          return this.#parts[index];
        },
        set(this: URL, value: unknown): void {
          const parts = this.#parts;
          this.#stored = index === HREF ? parseOrThrow(value) : (changeUrl(parts[HREF], part, `${value}`) ?? parts);
          if (this.#params && (index === HREF || index === SEARCH)) refill(this.#params, this.#stored[SEARCH]);
        },
        enumerable: true,
        configurable: true,
      });
    }
  }

  constructor(url: unknown, base?: unknown) {
    this.#stored = parseOrThrow(url, base);
  }

  static canParse(url: unknown, base?: unknown): boolean {
    return parseUrl(`${url}`, base === undefined ? undefined : `${base}`) !== undefined;
  }

  static parse(url: unknown, base?: unknown): URL | null {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  get #parts(): UrlParts {
    if (this.#isBehind) {
      this.#stored = changeUrl(this.#stored[HREF], "search", `${this.#params}`) ?? this.#stored;
      this.#isBehind = false;
    }
    return this.#stored;
  }

  get origin(): string {
    return originOf(this.#stored[HREF]);
  }

  get searchParams(): URLSearchParams {
    if (!this.#params) {
      this.#params = new URLSearchParams(this.#stored[SEARCH]);
      attach(this.#params, () => {
        this.#isBehind = true;
      });
    }
    return this.#params;
  }

  toString(): string {
    return this.#parts[HREF];
  }

  toJSON(): string {
    return this.#parts[HREF];
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    const parts = Object.fromEntries(PARTS.map((part, index) => [part, this.#parts[index]]));
    return `URL ${inspect(parts, options)}`;
  }
}
