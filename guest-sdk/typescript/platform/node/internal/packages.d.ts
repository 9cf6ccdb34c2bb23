/** The parts of the npm packages that the Node.js modules use. */

declare module "events/events.js" {
  type Listener = (...values: never[]) => unknown;
  export default class EventEmitter {
    constructor(options?: { captureRejections?: boolean });
    static defaultMaxListeners: number;
    on(type: string | symbol, listener: Listener): this;
    addListener(type: string | symbol, listener: Listener): this;
    prependListener(type: string | symbol, listener: Listener): this;
    once(type: string | symbol, listener: Listener): this;
    removeListener(type: string | symbol, listener: Listener): this;
    off(type: string | symbol, listener: Listener): this;
    removeAllListeners(type?: string | symbol): this;
    emit(type: string | symbol, ...values: unknown[]): boolean;
    listeners(type: string | symbol): Listener[];
    rawListeners(type: string | symbol): Listener[];
    listenerCount(type: string | symbol): number;
    getMaxListeners(): number;
    setMaxListeners(count: number): this;
  }
}

declare module "readable-stream/lib/stream.js" {
  import EventEmitter from "events/events.js";

  namespace Stream {
    type Done = (error?: unknown) => void;
    class Base extends EventEmitter {
      constructor(options?: object);
      destroyed: boolean;
      readonly errored: unknown;
      destroy(error?: unknown): this;
      _destroy(error: unknown, done: Done): void;
    }
    class Readable extends Base {
      static from(source: Iterable<unknown> | AsyncIterable<unknown>, options?: object): Readable;
      readonly readableEnded: boolean;
      readonly readableHighWaterMark: number;
      readonly readableObjectMode: boolean;
      push(chunk: unknown): boolean;
      read(size?: number): unknown;
      pause(): this;
      resume(): this;
      _read(size: number): void;
      [Symbol.asyncIterator](): AsyncIterableIterator<unknown>;
    }
    class Writable extends Base {
      readonly writableEnded: boolean;
      readonly writableFinished: boolean;
      readonly writableHighWaterMark: number;
      readonly writableObjectMode: boolean;
      write(chunk: unknown, encoding?: string | Done, done?: Done): boolean;
      end(chunk?: unknown, encoding?: string | Done, done?: Done): this;
      _write(chunk: never, encoding: string, done: Done): void;
      _final(done: Done): void;
    }
    interface Duplex extends Writable {}
    class Duplex extends Readable {}
    class Transform extends Duplex {
      _transform(chunk: never, encoding: string, done: (error?: unknown, chunk?: unknown) => void): void;
      _flush(done: (error?: unknown, chunk?: unknown) => void): void;
    }
    class PassThrough extends Transform {}
    function finished(stream: Base, options: object, done: Done): () => void;
    function pipeline(...streamsThenDone: unknown[]): unknown;
    function compose(...streams: unknown[]): Duplex;
    function addAbortSignal<S extends Base>(signal: AbortSignal, stream: S): S;
    function destroy(stream: Base, error?: unknown): void;
    function getDefaultHighWaterMark(objectMode: boolean): number;
    function setDefaultHighWaterMark(objectMode: boolean, size: number): void;
    const isDestroyed: (stream: unknown) => boolean;
    const isDisturbed: (stream: unknown) => boolean;
    const isErrored: (stream: unknown) => boolean;
    const isReadable: (stream: unknown) => boolean;
    const isWritable: (stream: unknown) => boolean;
    const promises: Record<"finished" | "pipeline", (...values: unknown[]) => Promise<unknown>>;
  }
  class Stream extends EventEmitter {}
  export default Stream;
}

declare module "path-browserify" {
  const path: Record<
    "basename" | "dirname" | "extname" | "join" | "normalize" | "relative" | "resolve",
    (...paths: string[]) => string
  > & {
    isAbsolute(path: string): boolean;
    parse(path: string): Record<"root" | "dir" | "base" | "ext" | "name", string>;
    format(parts: { ext?: string }): string;
  };
  export default path;
}

declare module "punycode/punycode.js" {
  const punycode: Record<"decode" | "encode" | "toASCII" | "toUnicode", (text: string) => string> & {
    ucs2: object;
    version: string;
  };
  export default punycode;
}
