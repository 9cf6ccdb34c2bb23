/** `Response`. */

import { ORIGIN } from "../../src/fetch.ts";
import { INSPECT, type Inspect } from "../globals.ts";
import { Content } from "./content.ts";
import type { Exchange } from "./exchange.ts";
import { fieldsOf, fieldValue } from "./headers.ts";
import { Message, type Parts } from "./message.ts";
import { STATUS_TEXTS } from "./statuses.ts";

const WITHOUT_BODY = [101, 103, 204, 205, 304];
const REDIRECTS = [301, 302, 303, 307, 308];
/** As the constructor's first argument, it says that the second has the parts. */
const READY = Symbol("ready");

interface ResponseParts extends Parts {
  type: ResponseType;
  status: number;
  statusText?: string;
  url?: string;
  origin?: Exchange;
}

function readResponse(body: unknown, init: ResponseInit | null | undefined): ResponseParts {
  const { status = 200, statusText = "", headers } = init ?? {};
  if (!(status >= 200 && status < 600)) throw new RangeError(`a status must be from 200 to 599, and ${status} is not`);
  const fields = fieldsOf(headers);
  const content = body === undefined || body === null ? undefined : Content.from(body, fields);
  if (content && WITHOUT_BODY.includes(status)) throw new TypeError(`a reply with the status ${status} has no body`);
  return { type: "default", status: Math.trunc(status), statusText: `${statusText}`, fields, content };
}

function made(parts: ResponseParts): Response {
  return new Response(READY, parts as ResponseInit);
}

/** Makes the response to a request for `url`. */
export function responseTo(url: string, method: string, origin: Exchange): Response {
  const { status, headers: fields } = origin;
  const hasBody = method !== "HEAD" && !WITHOUT_BODY.includes(status);
  const content = hasBody ? new Content(origin, origin) : undefined;
  // Reading to the end frees the connection for the next request.
  if (!hasBody) origin.read().catch(() => {});
  return made({ type: "basic", status, fields, hasImmutableHeaders: true, content, url, origin });
}

export class Response extends Message {
  readonly #parts: ResponseParts;

  constructor(body?: unknown, init?: ResponseInit | null) {
    const parts = body === READY ? (init as ResponseParts) : readResponse(body, init);
    super(parts);
    this.#parts = parts;
  }

  static json(value: unknown, init?: ResponseInit): Response {
    const text: string | undefined = JSON.stringify(value);
    if (text === undefined) throw new TypeError("Value is not JSON serializable");
    const parts = readResponse(undefined, init);
    if (fieldValue(parts.fields, "content-type") === null) parts.fields.push("content-type", "application/json");
    return made({ ...parts, content: new Content(text) });
  }

  static redirect(url: string | URL, status = 302): Response {
    if (!REDIRECTS.includes(status)) throw new RangeError(`${status} is not the status of a redirect`);
    const fields = ["location", new URL(url).href];
    return made({ type: "default", status, fields, hasImmutableHeaders: true, content: undefined });
  }

  static error(): Response {
    return made({ type: "error", status: 0, fields: [], hasImmutableHeaders: true, content: undefined });
  }

  get [ORIGIN](): Exchange | undefined {
    return this.#parts.origin;
  }

  get type(): ResponseType {
    return this.#parts.type;
  }

  get status(): number {
    return this.#parts.status;
  }

  /** The host does not pass the server's own words on. */
  get statusText(): string {
    const { statusText = "", status, origin } = this.#parts;
    return origin ? (STATUS_TEXTS[status] ?? "") : statusText;
  }

  get ok(): boolean {
    return this.#parts.status >= 200 && this.#parts.status < 300;
  }

  get url(): string {
    const { url = "", origin } = this.#parts;
    return origin?.redirectedTo ?? (url.split("#", 1)[0] as string);
  }

  get redirected(): boolean {
    return this.#parts.origin?.redirectedTo !== undefined;
  }

  clone(): Response {
    const { fields, content } = this.#parts;
    return made({ ...this.#parts, fields: fields.slice(), content: content?.clone() });
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    const { status, statusText, headers, url } = this;
    return `Response ${inspect({ status, statusText, headers, url }, options)}`;
  }
}
