/** `TextEncoder`, `TextDecoder` and their streams. */

import { createDecoder, decodeUtf8, encodeUtf8, encodeUtf8Prefix, encodingName } from "stepwell:engine/web";
import { type Bytes, viewOf } from "./bytes.ts";

const EMPTY = new Uint8Array();

export class TextEncoder {
  get encoding(): string {
    return "utf-8";
  }

  encode(text: unknown = ""): Bytes {
    return encodeUtf8(`${text}`);
  }

  encodeInto(text: string, destination: Uint8Array): { read: number; written: number } {
    // No character has fewer bytes than code units. The extra unit keeps a pair at the cut whole.
    const bytes = encodeUtf8Prefix(`${text}`.slice(0, destination.length + 1), destination.length);
    destination.set(bytes);
    return { read: decodeUtf8(bytes).length, written: bytes.length };
  }
}

export class TextDecoder {
  readonly #encoding: string;
  readonly #isFatal: boolean;
  readonly #keepsBom: boolean;
  #decode: ReturnType<typeof createDecoder> | undefined;

  constructor(label: unknown = "utf-8", options?: TextDecoderOptions | null) {
    const encoding = encodingName(`${label}`);
    if (!encoding) {
      const error = new RangeError(`The "${label}" encoding is not supported`);
      throw Object.assign(error, { code: "ERR_ENCODING_NOT_SUPPORTED" });
    }
    this.#encoding = encoding;
    this.#isFatal = Boolean(options?.fatal);
    this.#keepsBom = Boolean(options?.ignoreBOM);
  }

  get encoding(): string {
    return this.#encoding;
  }

  get fatal(): boolean {
    return this.#isFatal;
  }

  get ignoreBOM(): boolean {
    return this.#keepsBom;
  }

  decode(input: unknown = EMPTY, options?: TextDecodeOptions | null): string {
    const bytes = viewOf(input);
    if (!bytes) throw new TypeError("TextDecoder decodes an ArrayBuffer or a view of one, such as a Uint8Array");
    this.#decode ??= createDecoder(this.#encoding, this.#isFatal, this.#keepsBom);
    const text = this.#decode(bytes, !options?.stream);
    if (text !== undefined) return text;
    const error = new TypeError(`The encoded data was not valid for encoding ${this.#encoding}`);
    throw Object.assign(error, { code: "ERR_ENCODING_INVALID_ENCODED_DATA" });
  }
}

/** The two ends of a `TransformStream`, which the standards hand out without the stream itself. */
class StreamPair<Input, Output> {
  readonly #stream: TransformStream<Input, Output>;

  constructor(transformer: Transformer<Input, Output>) {
    this.#stream = new TransformStream(transformer);
  }

  get readable(): ReadableStream<Output> {
    return this.#stream.readable;
  }

  get writable(): WritableStream<Input> {
    return this.#stream.writable;
  }
}

export class TextEncoderStream extends StreamPair<unknown, Bytes> {
  constructor() {
    // The first half of a surrogate pair, whose second may come with the next chunk.
    let held = "";
    super({
      transform(chunk, controller): void {
        const text = `${held}${chunk}`;
        held = (text.charCodeAt(text.length - 1) & 0xfc00) === 0xd800 ? text.slice(-1) : "";
        if (text.length > held.length) controller.enqueue(encodeUtf8(text.slice(0, text.length - held.length)));
      },
      flush(controller): void {
        if (held) controller.enqueue(encodeUtf8(held));
      },
    });
  }

  get encoding(): string {
    return "utf-8";
  }
}

export class TextDecoderStream extends StreamPair<unknown, string> {
  readonly #decoder: TextDecoder;

  constructor(label?: unknown, options?: TextDecoderOptions) {
    const decoder = new TextDecoder(label, options);
    const pass = (text: string, controller: TransformStreamDefaultController<string>): void => {
      if (text) controller.enqueue(text);
    };
    super({
      transform: (chunk, controller) => pass(decoder.decode(chunk ?? null, { stream: true }), controller),
      flush: (controller) => pass(decoder.decode(), controller),
    });
    this.#decoder = decoder;
  }

  get encoding(): string {
    return this.#decoder.encoding;
  }

  get fatal(): boolean {
    return this.#decoder.fatal;
  }

  get ignoreBOM(): boolean {
    return this.#decoder.ignoreBOM;
  }
}
