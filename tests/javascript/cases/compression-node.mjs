import { Buffer } from "node:buffer";
import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer as collect } from "node:stream/consumers";
import { promisify } from "node:util";
import zlib, { constants } from "node:zlib";
import { codes, damaged, each, failures, fixtures, hex, pattern, unbase64 } from "./crypto/support.mjs";

/** Each decompressor, with the fixture that it reads. */
const READERS = {
  gunzip: "gzip",
  inflate: "deflate",
  inflateRaw: "deflate-raw",
  unzip: "deflate",
  brotliDecompress: "brotli",
};
const WRITERS = { gzip: "gunzip", deflate: "inflate", deflateRaw: "inflateRaw" };
const fromNode = (name) => Buffer.from(unbase64(fixtures.compressed[name]));
const create = (name, options) => zlib[`create${name[0].toUpperCase()}${name.slice(1)}`](options);
const through = (stream, chunks) => collect(Readable.from(chunks).pipe(stream));
const bytewise = (bytes) => Array.from(bytes, (byte) => Buffer.of(byte));
const summary = (bytes) => `${bytes.length} ${zlib.crc32(bytes)}`;
const details = (attempts) => failures(attempts, (error) => [error.name, error.code, error.errno, error.message]);
const dictionary = Buffer.from("The line of the text.");

export const cases = {
  "reads what Node.js wrote, in each form": () =>
    each(Object.keys(READERS), async (name) => {
      const packed = fromNode(READERS[name]);
      const streamed = await through(create(name, { chunkSize: 64 }), bytewise(packed));
      return [zlib[`${name}Sync`](packed), await promisify(zlib[name])(packed), streamed].map(summary);
    }),
  "round trips, in each form": () =>
    each(Object.keys(WRITERS), async (name) => {
      const streamed = await through(
        create(name),
        [pattern(70_000), "é"].map((chunk) => Buffer.from(chunk)),
      );
      const packed = [zlib[`${name}Sync`](""), await promisify(zlib[name])("é", { level: 1 }), streamed];
      return packed.map((bytes) => summary(zlib[`${WRITERS[name]}Sync`](bytes)));
    }),
  options: () => {
    const text = zlib.gunzipSync(fromNode("gzip"));
    const settings = [
      { level: 0 },
      { level: 9 },
      { windowBits: 8 },
      { memLevel: 1, chunkSize: 64 },
      { strategy: constants.Z_HUFFMAN_ONLY },
      { strategy: constants.Z_RLE },
    ];
    return settings.map((options) => {
      const packed = zlib.deflateSync(text, options);
      return [
        hex(packed.subarray(0, 2)),
        packed.length > text.length,
        packed.length > text.length / 4,
        summary(zlib.inflateSync(packed, { windowBits: 0 })),
      ];
    });
  },
  dictionaries: () => {
    const raw = zlib.deflateRawSync(dictionary, { dictionary });
    const wrapped = zlib.deflateSync(dictionary, { dictionary });
    const results = [
      zlib.inflateSync(fromNode("dictionary"), { dictionary }),
      zlib.inflateSync(wrapped, { dictionary }),
      zlib.inflateRawSync(raw, { dictionary }),
    ];
    return [raw.length < 10, ...results.map(summary)];
  },
  "what may follow the data": async () => {
    const twice = Buffer.concat([zlib.gzipSync("one "), zlib.gzipSync("two"), Buffer.alloc(3)]);
    const trailed = Buffer.concat([zlib.deflateSync("one"), pattern(4)]);
    const { buffer, engine } = zlib.inflateSync(trailed, { info: true });
    const streamed = [
      await through(zlib.createGunzip(), [twice.subarray(0, 24), twice.subarray(24)]),
      await through(zlib.createInflate(), [trailed]),
    ];
    return [
      zlib.gunzipSync(twice),
      zlib.unzipSync(twice),
      buffer,
      trailed.length - engine.bytesWritten,
      ...streamed,
    ].map(String);
  },
  "finishFlush accepts a truncated input": () => [
    `${zlib.gunzipSync(fromNode("gzip").subarray(0, -8), { finishFlush: zlib.Z_SYNC_FLUSH }).length}`,
    `${zlib.brotliDecompressSync(Buffer.alloc(0), { finishFlush: constants.BROTLI_OPERATION_FLUSH }).length}`,
  ],
  "flush makes what was written readable": async () => {
    const stream = zlib.createDeflate();
    stream.write("early");
    await new Promise((resolve) => stream.flush(resolve));
    const part = stream.read();
    const closed = new Promise((resolve) => stream.close(resolve));
    await closed;
    return [
      `${zlib.inflateSync(part, { finishFlush: constants.Z_SYNC_FLUSH })}`,
      stream.bytesWritten,
      stream instanceof zlib.Deflate,
    ];
  },
  "a stream expands no further than it is read": () =>
    each(["gunzip", "brotliDecompress"], async (name) => {
      const stream = create(name);
      stream.end(name === "gunzip" ? zlib.gunzipSync(fromNode("gzipZerosTwice")) : fromNode("brotliZeros"));
      await once(stream, "readable");
      let [length, most] = [0, stream.readableLength];
      for await (const chunk of stream) {
        length += chunk.length;
        most = Math.max(most, chunk.length + stream.readableLength);
      }
      return [length, most < 2 ** 20];
    }),
  maxOutputLength: () =>
    codes({
      exact: () => zlib.gunzipSync(zlib.gzipSync("four"), { maxOutputLength: 4 }),
      over: () => zlib.gunzipSync(zlib.gzipSync("four"), { maxOutputLength: 3 }),
      callback: () => promisify(zlib.brotliDecompress)(fromNode("brotliZeros"), { maxOutputLength: 1000 }),
    }),
  "truncated input": () =>
    each(Object.keys(READERS), (name) => {
      const cut = fromNode(READERS[name]).subarray(0, -3);
      return details({
        sync: () => zlib[`${name}Sync`](cut),
        empty: () => promisify(zlib[name])(""),
        stream: () => through(create(name), [cut]),
      });
    }),
  "corrupt input": () =>
    details({
      header: () => zlib.gunzipSync(fromNode("deflate")),
      "gzip for inflate": () => zlib.inflateSync(fromNode("gzip")),
      checksum: () => through(zlib.createGunzip(), [damaged(fromNode("gzip"), -5)]),
      block: () => zlib.inflateRawSync(Buffer.of(7, 7)),
      "after a member": () => zlib.gunzipSync(Buffer.concat([fromNode("gzip"), pattern(4)])),
      "no dictionary": () => zlib.inflateSync(fromNode("dictionary")),
      "another dictionary": () => zlib.inflateSync(fromNode("dictionary"), { dictionary: pattern(4) }),
      brotli: () => zlib.brotliDecompressSync(Buffer.from("not brotli at all")),
    }),
  "each damaged byte gives what it gives in Node.js": () =>
    each(["inflateRaw", "brotliDecompress"], (name) => {
      const packed = fromNode(READERS[name]);
      return Array.from(packed, (_, index) => {
        try {
          return summary(zlib[`${name}Sync`](damaged(packed, index)));
        } catch {
          return "error";
        }
      });
    }),
  "bad options": () =>
    codes({
      input: () => zlib.gzipSync(5),
      level: () => zlib.gzipSync("", { level: 10 }),
      "level as text": () => zlib.createGzip({ level: "1" }),
      windowBits: () => zlib.gzipSync("", { windowBits: 8 }),
      chunkSize: () => zlib.createInflate({ chunkSize: 1 }),
      dictionary: () => zlib.deflateSync("", { dictionary: "text" }),
      callback: () => zlib.gzip(""),
    }),
  crc32: () => [zlib.crc32("é"), zlib.crc32(pattern(1000), zlib.crc32("a")), zlib.crc32("", 2 ** 32 - 1)],
  "what is refused": () =>
    failures(
      { brotli: () => zlib.brotliCompressSync(""), params: () => zlib.createGzip().params(1, 0) },
      (error) => error.message.split(" is not supported")[0],
    ),
  "flush calls back after the input has ended": async () => {
    const stream = zlib.createGzip().end("text");
    const flushed = () => new Promise((resolve) => stream.flush(resolve));
    const [, output] = await Promise.all([flushed(), collect(stream)]);
    await flushed();
    return zlib.gunzipSync(output).toString();
  },
};

export const expected = {
  "what is refused": { brotli: "zlib.brotliCompressSync", params: "The zlib method params" },
};
