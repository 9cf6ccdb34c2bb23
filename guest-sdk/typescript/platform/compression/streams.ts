/** `CompressionStream` and `DecompressionStream`. */

import { NO_BYTES, viewOf } from "../crypto/bytes.ts";
import { settings } from "../settings.ts";
import { Codec, DEFAULTS, FINISH, NO_FLUSH, type Wrapping } from "./codec.ts";

/** How much output may wait for a reader. Below it, a program can write everything before it starts to read. */
const BUFFERED_BYTES = 1024 * 1024;
const SETTINGS = { ...DEFAULTS, chunkSize: 64 * 1024 };

const WRAPPINGS = new Map<string, Wrapping>([
  ["gzip", "gzip"],
  ["deflate", "zlib"],
  ["deflate-raw", "raw"],
]);

function wrappingOf(format: unknown): Wrapping {
  const wrapping = WRAPPINGS.get(`${format}`);
  if (!wrapping) throw new TypeError(`The format must be one of ${[...WRAPPINGS.keys()].join(", ")}, not ${format}`);
  return wrapping;
}

/** This is no `TransformStream`, since that would have to queue all that a chunk expands to, however much it is. */
function connect(codec: Codec, takesNothing: boolean): ReadableWritablePair<Uint8Array, unknown> {
  let output: ReadableStreamDefaultController<Uint8Array>;
  let input: WritableStreamDefaultController;
  let demand: PromiseWithResolvers<void> | undefined;
  let cancellation: { reason: unknown } | undefined;

  async function pump(chunk: unknown, flush: number): Promise<void> {
    try {
      const bytes = viewOf(chunk);
      if (!bytes) throw new TypeError("A chunk must be an ArrayBuffer, a typed array or a DataView");
      for (const piece of codec.process(bytes, flush)) {
        output.enqueue(piece);
        if ((output.desiredSize ?? 0) <= 0) {
          demand = Promise.withResolvers();
          await demand.promise;
        }
        if (cancellation) throw cancellation.reason;
      }
      if (codec.hasTrailingBytes) throw new TypeError("There are more bytes after the end of the compressed data");
      if (flush === FINISH) output.close();
    } catch (error) {
      if (cancellation) throw error;
      const { message, code } = error as Error & { code?: string };
      const failure = code ? Object.assign(new TypeError(message), { code }) : error;
      codec.close();
      output.error(failure);
      throw failure;
    }
  }

  const readable = new ReadableStream<Uint8Array>(
    {
      start(controller) {
        output = controller;
      },
      pull: () => demand?.resolve(),
      cancel(reason) {
        cancellation = { reason };
        codec.close();
        input.error(reason);
        demand?.resolve();
      },
    },
    { highWaterMark: BUFFERED_BYTES, size: (piece) => piece.length },
  );
  const writable = new WritableStream<unknown>({
    start(controller) {
      input = controller;
    },
    write: (chunk) => pump(chunk, NO_FLUSH),
    close: () => (takesNothing && codec.bytesRead === 0 ? output.close() : pump(NO_BYTES, FINISH)),
    abort(reason) {
      codec.close();
      output.error(reason);
    },
  });
  return { readable, writable };
}

class CodecStream {
  readonly #ends: ReadableWritablePair<Uint8Array, unknown>;

  /** With `takesNothing`, no input at all gives no output. */
  constructor(codec: Codec, takesNothing = false) {
    this.#ends = connect(codec, takesNothing);
  }

  get readable(): ReadableStream<Uint8Array> {
    return this.#ends.readable;
  }

  get writable(): WritableStream<unknown> {
    return this.#ends.writable;
  }
}

export class CompressionStream extends CodecStream {
  constructor(format: unknown) {
    super(Codec.compressor(wrappingOf(format), SETTINGS));
  }
}

export class DecompressionStream extends CodecStream {
  constructor(format: unknown) {
    // Handlers of edition 1 may pipe a reply that has no body through this.
    super(Codec.decompressor(wrappingOf(format), SETTINGS), settings.edition === 1);
  }
}
