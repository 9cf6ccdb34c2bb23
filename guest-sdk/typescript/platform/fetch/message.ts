/** What `Request` and `Response` share: headers, and the ways to read a body. */

import { encodeUtf8 } from "stepwell:engine/web";
import { Failure } from "../../src/failure.ts";
import { Blob } from "../web/blob.ts";
import { type Bytes, textOf } from "../web/bytes.ts";
import type { FormData } from "../web/form-data.ts";
import { type Content, WHOLE_BYTES } from "./content.ts";
import { fieldValue, type Headers, headersOver } from "./headers.ts";
import { decodeForm } from "./multipart.ts";

export interface Parts {
  /** Each name, in lower case, is followed by its value. */
  fields: string[];
  content: Content | undefined;
  hasImmutableHeaders?: boolean;
}

export class Message {
  readonly #parts: Parts;
  #headers: Headers | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  get headers(): Headers {
    this.#headers ??= headersOver(this.#parts.fields, this.#parts.hasImmutableHeaders ?? false);
    return this.#headers;
  }

  get body(): ReadableStream<Bytes> | null {
    return this.#parts.content?.stream ?? null;
  }

  get bodyUsed(): boolean {
    return this.#parts.content?.isUsed ?? false;
  }

  #read(isLimited = true): string | Bytes | Promise<Bytes> {
    const { content } = this.#parts;
    return content?.read(isLimited && content.origin ? WHOLE_BYTES : Number.POSITIVE_INFINITY) ?? "";
  }

  /** Returns bytes that nothing else refers to. */
  async #readBytes(isLimited?: boolean): Promise<Bytes> {
    const whole = this.#read(isLimited);
    return typeof whole === "string" ? encodeUtf8(whole) : whole instanceof Uint8Array ? whole.slice() : await whole;
  }

  async #readText(): Promise<string> {
    // Edition 1 gets a body's bytes as they came, since it may decompress them itself. Only its text is decompressed.
    this.#parts.content?.origin?.decompress();
    const whole = await this.#read();
    return textOf(typeof whole === "string" ? encodeUtf8(whole) : whole);
  }

  bytes(): Promise<Bytes> {
    return this.#readBytes();
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return (await this.#readBytes()).buffer;
  }

  text(): Promise<string> {
    return this.#readText();
  }

  async json(): Promise<unknown> {
    const text = await this.#readText();
    try {
      return JSON.parse(text);
    } catch (error) {
      const origin = this.#parts.content?.origin;
      if (!origin) throw error;
      throw new Failure("invalid-reply", `${origin.subject} is not JSON: ${(error as Error).message}`);
    }
  }

  // Release 1 read a reply of any size in these two ways.
  async blob(): Promise<Blob> {
    return new Blob([await this.#readBytes(false)], { type: this.#type() });
  }

  async formData(): Promise<FormData> {
    return decodeForm(await this.#readBytes(false), this.#type());
  }

  #type(): string {
    return fieldValue(this.#parts.fields, "content-type") ?? "";
  }
}
