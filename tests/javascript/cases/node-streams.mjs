import EventEmitter, { errorMonitor, getEventListeners, on, once, setMaxListeners } from "node:events";
import Stream, { Duplex, PassThrough, pipeline, Readable, Transform, Writable } from "node:stream";
import { arrayBuffer, buffer, json, text } from "node:stream/consumers";
import { finished, pipeline as pipe } from "node:stream/promises";
import * as web from "node:stream/web";
import { inherits, promisify } from "node:util";

const failure = (promise) =>
  promise.then(
    () => "resolved",
    (error) => [error.name, error.code ?? error.message],
  );
const upperCase = () => new Transform({ transform: (chunk, _, done) => done(null, `${chunk}`.toUpperCase()) });
const collector = (chunks) => new Writable({ write: (chunk, _, done) => done(void chunks.push(`${chunk}`)) });

export const cases = {
  "an EventEmitter calls its listeners in order": () => {
    const emitter = new EventEmitter();
    const seen = [];
    const listener = (value) => seen.push(value);
    emitter.on("a", listener).once("a", () => seen.push("once"));
    emitter.prependListener("a", () => seen.push("first"));
    const results = [emitter.emit("a", 1), emitter.emit("a", 2), emitter.emit("b")];
    const counts = [
      emitter.listenerCount("a"),
      emitter.listenerCount("a", listener),
      getEventListeners(emitter, "a").length,
    ];
    setMaxListeners(3, emitter, new AbortController().signal);
    return [
      seen,
      results,
      counts,
      emitter.getMaxListeners(),
      emitter.constructor.name,
      EventEmitter.defaultMaxListeners,
    ];
  },
  "an error event with no listener throws": async () => {
    const seen = [];
    const emitter = new EventEmitter().on(errorMonitor, (error) => seen.push(`${error}`));
    const emit = async (value) => emitter.emit("error", value);
    return [await failure(emit(new TypeError("bad"))), await failure(emit("text")), seen];
  },
  captureRejections: async () => {
    const emitter = new EventEmitter({ captureRejections: true }).on("a", () => Promise.reject(new Error("late")));
    emitter.emit("a");
    return (await once(emitter, "error"))[0].message;
  },
  "events.once": async () => {
    const [emitter, target, controller] = [new EventEmitter(), new EventTarget(), new AbortController()];
    const waits = [once(emitter, "a"), once(target, "t").then(([event]) => event.type)];
    const failures = [once(emitter, "b", controller), once(emitter, "c")].map(failure);
    emitter.emit("a", 1, 2);
    target.dispatchEvent(new Event("t"));
    controller.abort();
    emitter.emit("error", new Error("bad"));
    return [await Promise.all([...waits, ...failures]), emitter.eventNames()];
  },
  "events.on": async () => {
    const emitter = new EventEmitter();
    const [closed, failing] = [on(emitter, "a", { close: ["end"] }), on(emitter, "a")];
    for (const event of [["a", 1], ["a", 2, 3], ["end"], ["a", 4], ["error", new Error("bad")]]) emitter.emit(...event);
    const seen = [];
    const read = async (events) => {
      for await (const values of events) seen.push(values);
    };
    return [await failure(read(closed)), await failure(read(failing)), seen, emitter.eventNames()];
  },
  "streams can be extended without class": async () => {
    function Old() {
      Stream.call(this);
    }
    inherits(Old, Stream);
    function Source() {
      Readable.call(this);
    }
    inherits(Source, Readable);
    Source.prototype._read = function () {
      this.push("a");
      this.push(null);
    };
    const [old, through] = [new Old(), new PassThrough()];
    old.pipe(through);
    old.emit("data", "b");
    old.emit("end");
    return [old instanceof EventEmitter, Stream.Stream === Stream, await text(new Source()), await text(through)];
  },
  "pipeline passes data and errors": async () => {
    const chunks = [];
    await pipe(Readable.from(["a", "b"]), upperCase(), collector(chunks));
    await promisify(pipeline)(Readable.from(["c"]), collector(chunks));
    const sink = collector(chunks);
    const broken = new Readable({ read: () => broken.destroy(new Error("bad")) });
    const aborted = pipe(new PassThrough(), collector(chunks), { signal: AbortSignal.abort() });
    return [await failure(aborted), await failure(pipe(broken, sink)), sink.destroyed, chunks];
  },
  "a stream decodes text that is split inside a character": async () => {
    const through = new PassThrough().setEncoding("utf8");
    for (const byte of Buffer.from("å€")) through.write(new Uint8Array([byte]));
    return (await through.end().toArray()).join("");
  },
  "a stream that closes early": () => failure(finished(new PassThrough().destroy())),
  "finished refuses a web stream": () => failure(finished(new ReadableStream())),
  "stream/consumers": async () => {
    const source = () => Readable.from([Buffer.from('["\xc3', "latin1"), Buffer.from('\xa5"]', "latin1")]);
    return [await json(source()), await buffer(source()), (await arrayBuffer(source())).byteLength];
  },
  "Readable.toWeb and fromWeb": async () => {
    const broken = new Readable({ read: () => broken.destroy(new Error("bad")) });
    const endless = new Readable({ read: () => endless.push("x".repeat(1000)) });
    await Readable.toWeb(endless).cancel();
    const reasons = [];
    await once(
      Readable.fromWeb(new ReadableStream({ cancel: () => void reasons.push("cancelled") })).destroy(),
      "close",
    );
    return [
      await new Response(Readable.toWeb(Readable.from([Buffer.from("a"), Buffer.from("b")]))).text(),
      await text(Readable.fromWeb(new Blob(["c", "d"]).stream())),
      await failure(text(Readable.toWeb(broken))),
      await failure(text(Readable.fromWeb(new ReadableStream({ pull: () => Promise.reject(new Error("bad")) })))),
      [endless.destroyed, reasons, web.ReadableStream === ReadableStream],
    ];
  },
  "Writable and Duplex, to and from the web's streams": async () => {
    const chunks = [];
    await new Blob(["a".repeat(70_000)]).stream().pipeTo(Writable.toWeb(collector(chunks)));
    const sink = new WritableStream({
      write: (chunk) => void chunks.push(`${chunk}`),
      close: () => void chunks.push("!"),
    });
    await pipe(Readable.from(["b"]), Writable.fromWeb(sink));
    return [
      chunks.join("").slice(69_999),
      await text(new Blob(["c"]).stream().pipeThrough(Duplex.toWeb(upperCase()))),
      await text(Readable.from(["d"]).pipe(Duplex.fromWeb(new TransformStream()))),
    ];
  },
  "events.on keeps a long backlog in order": async () => {
    const emitter = new EventEmitter();
    const backlog = on(emitter, "item", { close: ["end"] });
    for (let item = 0; item < 20_000; item++) emitter.emit("item", item);
    emitter.emit("end");
    let inOrder = 0;
    for await (const [item] of backlog) if (item === inOrder) inOrder++;
    return inOrder;
  },
};

export const expected = { "finished refuses a web stream": ["Error", "ERR_UNSUPPORTED"] };
