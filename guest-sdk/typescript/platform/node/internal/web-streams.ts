/** Converts between Node's streams and the web's. `readable-stream` leaves these functions out. */

import Stream from "readable-stream/lib/stream.js";
import { unsupported } from "../unsupported.ts";
import { invalidType } from "./errors.ts";

interface Pair {
  readable: ReadableStream;
  writable: WritableStream;
}

function readableToWeb(source: Stream.Readable, options?: { strategy?: QueuingStrategy }): ReadableStream {
  if (typeof source?.pause !== "function") throw invalidType("streamReadable", "a stream.Readable", source);
  const { readableObjectMode, readableHighWaterMark: highWaterMark } = source;
  const size = (chunk: { length: number }): number => (readableObjectMode ? 1 : chunk.length);
  let isCancelled = false;
  const underlying: UnderlyingDefaultSource = {
    start(controller) {
      source.pause().on("data", (chunk: unknown) => {
        if (isCancelled) return;
        controller.enqueue(chunk instanceof Uint8Array && !readableObjectMode ? new Uint8Array(chunk) : chunk);
        if ((controller.desiredSize ?? 0) <= 0) source.pause();
      });
      Stream.finished(source, { writable: false }, (error) => {
        if (error) controller.error(error);
        else if (!isCancelled) controller.close();
      });
    },
    pull: () => void source.resume(),
    cancel(reason) {
      isCancelled = true;
      source.destroy(reason);
    },
  };
  return new ReadableStream(underlying, options?.strategy ?? { highWaterMark, size });
}

function writableToWeb(sink: Stream.Writable): WritableStream {
  if (typeof sink?.write !== "function") throw invalidType("streamWritable", "a stream.Writable", sink);
  const ended = Promise.withResolvers<void>();
  return new WritableStream({
    start(controller) {
      Stream.finished(sink, { readable: false }, (error) => {
        if (error) controller.error(error);
        ended.resolve();
      });
    },
    write(chunk) {
      if (sink.write(chunk)) return;
      return new Promise<void>((resolve, reject) => {
        const stop = Stream.finished(sink, { readable: false }, (error) => (error ? reject(error) : resolve()));
        sink.once("drain", () => resolve(stop()));
      });
    },
    async close() {
      sink.end();
      await ended.promise;
      if (!sink.writableFinished) throw sink.errored ?? new Error("The stream was destroyed before it finished");
    },
    abort: (reason) => void sink.destroy(reason),
  });
}

/** Builds a stream of `Class` on either side of a pair, or both. */
function fromWeb<S extends Stream.Base>(Class: new (options: object) => S, pair: Partial<Pair>, options?: object): S {
  const reader = pair.readable?.getReader();
  const writer = pair.writable?.getWriter();
  const fail = (error: unknown): void => void stream.destroy(error);
  const stream = new Class({
    ...options,
    read(this: Stream.Readable): void {
      reader
        ?.read()
        .then(({ done, value }) => this.push(done ? null : value))
        .catch(fail);
    },
    write: (chunk: unknown, _: string, done: Stream.Done) => void writer?.write(chunk).then(() => done(), done),
    final: (done: Stream.Done) => void writer?.close().then(() => done(), done),
    destroy(error: unknown, done: Stream.Done): void {
      const reason = error ?? undefined;
      const stopped = [reader?.cancel(reason), error ? writer?.abort(reason) : writer?.close()];
      Promise.allSettled(stopped).then(() => done(error));
    },
  });
  reader?.closed.catch(fail);
  writer?.closed.catch(fail);
  return stream;
}

function checked<S>(name: string, stream: S, Class: { name: string; new (): unknown }): S {
  if (!(stream instanceof Class)) throw invalidType(name, `an instance of ${Class.name}`, stream);
  return stream;
}

export function addWebConversions(): void {
  const { Readable, Writable, Duplex } = Stream;
  // `finished` and `addAbortSignal` reach into the web streams of Node.js through this key.
  const get = unsupported("Watching a web stream with `node:stream`", "convert it with `fromWeb` first");
  for (const { prototype } of [ReadableStream, WritableStream]) {
    Object.defineProperty(prototype, Symbol.for("nodejs.webstream.isClosedPromise"), { get, configurable: true });
  }
  Object.assign(Readable, {
    toWeb: readableToWeb,
    fromWeb: (readable: ReadableStream, options?: object) =>
      fromWeb(Readable, { readable: checked("readableStream", readable, ReadableStream) }, options),
  });
  Object.assign(Writable, {
    toWeb: writableToWeb,
    fromWeb: (writable: WritableStream, options?: object) =>
      fromWeb(Writable, { writable: checked("writableStream", writable, WritableStream) }, options),
  });
  Object.assign(Duplex, {
    toWeb: (duplex: Stream.Duplex): Pair => ({ readable: readableToWeb(duplex), writable: writableToWeb(duplex) }),
    fromWeb(pair: Pair, options?: object): Stream.Duplex {
      checked("pair.readable", pair?.readable, ReadableStream);
      checked("pair.writable", pair.writable, WritableStream);
      return fromWeb(Duplex, pair, { allowHalfOpen: false, ...options });
    },
  });
}
