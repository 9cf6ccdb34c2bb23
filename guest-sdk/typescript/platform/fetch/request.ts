/** `Request`, and the reading of `fetch`'s arguments. */

import { parseRequestUrl, type RequestUrl } from "stepwell:engine/web";
import { INSPECT, type Inspect } from "../globals.ts";
import { settings } from "../settings.ts";
import { Content } from "./content.ts";
import { fieldsOf, TOKEN } from "./headers.ts";
import { Message, type Parts } from "./message.ts";

const USUAL_METHODS = new Set(["DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT"]);

/** The options that matter only to a browser, with their defaults. A request just remembers them. */
const HINTS = {
  cache: "default",
  credentials: "same-origin",
  destination: "",
  duplex: "half",
  keepalive: false,
  mode: "cors",
  referrer: "about:client",
  referrerPolicy: "",
};

export type Init = RequestInit & { dispatcher?: unknown };

export interface RequestParts extends Parts {
  url: RequestUrl;
  method: string;
  redirect: RequestRedirect;
  signal: AbortSignal | undefined;
  integrity: string;
}

let partsOf: (request: Request) => RequestParts;

/** Follows the steps of `Request`'s constructor. `fetch` needs only their result. */
export function readRequest(input: unknown, given: Init | null | undefined): RequestParts {
  const base = input instanceof Request ? partsOf(input) : undefined;
  const init = given ?? {};
  const url = base?.url ?? parseRequestUrl(`${input}`);
  if (!url) throw new TypeError(`Failed to parse URL from ${input}`);
  const method = init.method === undefined ? (base?.method ?? "GET") : methodOf(`${init.method}`);
  const { redirect = base?.redirect ?? "follow", signal = base?.signal, integrity = base?.integrity ?? "" } = init;
  const { body } = init;
  const headers = init.headers ?? undefined;
  const fields = headers === undefined && base ? base.fields.slice() : fieldsOf(headers);
  const hasBody = body !== undefined && body !== null;
  if ((hasBody || base?.content) && (method === "GET" || method === "HEAD")) {
    throw new TypeError("Request with GET/HEAD method cannot have body.");
  }
  const content = hasBody ? Content.from(body, fields) : base?.content?.move();
  return { url, method, redirect, signal: signal ?? undefined, integrity, fields, content };
}

function methodOf(text: string): string {
  if (USUAL_METHODS.has(text)) return text;
  if (!TOKEN.test(text)) throw new TypeError(`'${text}' is not a valid HTTP method.`);
  const upper = text.toUpperCase();
  return USUAL_METHODS.has(upper) || (upper === "PATCH" && settings.edition === 1) ? upper : text;
}

export class Request extends Message {
  readonly #parts: RequestParts;
  readonly #hints: Record<string, unknown>;

  static {
    partsOf = (request) => request.#parts;
    for (const [name, fallback] of Object.entries(HINTS)) {
      Object.defineProperty(Request.prototype, name, {
        get(this: Request): unknown {
          return this.#hints[name] ?? fallback;
        },
        configurable: true,
      });
    }
  }

  constructor(input: unknown, init?: Init | null) {
    const parts = readRequest(input, init);
    super(parts);
    this.#parts = parts;
    this.#hints = input instanceof Request ? { ...input.#hints } : {};
    for (const name in HINTS) this.#hints[name] = init?.[name as keyof Init] ?? this.#hints[name];
  }

  get url(): string {
    return this.#parts.url[0];
  }

  get method(): string {
    return this.#parts.method;
  }

  get redirect(): RequestRedirect {
    return this.#parts.redirect;
  }

  get integrity(): string {
    return this.#parts.integrity;
  }

  get signal(): AbortSignal {
    this.#parts.signal ??= new AbortController().signal;
    return this.#parts.signal;
  }

  clone(): Request {
    const { url, method, redirect, signal, integrity, fields, content } = this.#parts;
    const copy = new Request(url[0], { ...this.#hints, method, redirect, signal, integrity });
    copy.#parts.fields.push(...fields);
    copy.#parts.content = content?.clone();
    return copy;
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    const { method, url, headers } = this;
    return `Request ${inspect({ method, url, headers }, options)}`;
  }
}
