import { Writable } from "../../stream.ts";
import { unsupportedError } from "../../unsupported.ts";
import { checkString, coded } from "../errors.ts";
import { type HeaderValue, validateHeaderName, validateHeaderValue } from "./headers.ts";

/** The headers of a request, which can change until its body begins. */
export class OutgoingMessage extends Writable {
  headersSent = false;
  /** By the name in lower case. */
  readonly #headers = new Map<string, [name: string, value: HeaderValue]>();

  constructor() {
    // A request stays open after its body has been written, until its reply ends.
    super({ autoDestroy: false });
  }

  get finished(): boolean {
    return this.writableEnded;
  }

  #checkUnsent(verb: string): void {
    if (!this.headersSent) return;
    throw coded(new Error(`Cannot ${verb} headers after they are sent to the client`), "ERR_HTTP_HEADERS_SENT");
  }

  setHeader(name: string, value: HeaderValue): this {
    this.#checkUnsent("set");
    validateHeaderName(name);
    validateHeaderValue(name, value);
    this.#headers.set(name.toLowerCase(), [name, value]);
    return this;
  }

  setHeaders(headers: Iterable<[string, HeaderValue]>): this {
    for (const [name, value] of headers) this.setHeader(name, value);
    return this;
  }

  appendHeader(name: string, value: HeaderValue): this {
    validateHeaderValue(name, value);
    const earlier = this.getHeader(name);
    return this.setHeader(name, earlier === undefined ? value : [earlier, value].flat().map(String));
  }

  removeHeader(name: string): void {
    checkString("name", name);
    this.#checkUnsent("remove");
    this.#headers.delete(name.toLowerCase());
  }

  getHeader(name: string): HeaderValue | undefined {
    checkString("name", name);
    return this.#headers.get(name.toLowerCase())?.[1];
  }

  hasHeader(name: string): boolean {
    return this.getHeader(name) !== undefined;
  }

  getHeaders(): Record<string, HeaderValue> {
    const headers = Object.create(null);
    for (const [name, [, value]] of this.#headers) headers[name] = value;
    return headers;
  }

  getHeaderNames(): string[] {
    return [...this.#headers.keys()];
  }

  getRawHeaderNames(): string[] {
    return [...this.#headers.values()].map(([name]) => name);
  }

  flushHeaders(): void {
    this.headersSent = true;
  }

  addTrailers(): never {
    throw unsupportedError("http.ClientRequest.addTrailers", "the body is sent whole, so send them as headers");
  }
}
